import pytest

from support.home import script

REPORT = "<!-- anna-run on x, exit={} -->\nFine.\n\n## Needs action today\n{}\n\n## Watch\n- only watched\n"


def context(home, source="startup", **options):
    answer = home.hook("anna-session-start", hook_event_name="SessionStart", source=source, **options)
    return answer["hookSpecificOutput"]["additionalContext"]


def report(home, name, needs, status=0):
    home.write(home.record / f"journal/handoffs/{name}.md", REPORT.format(status, needs))


@pytest.mark.parametrize("source", ["startup", "resume", "compact"])
def test_a_session_is_told_the_gap_the_needs_and_the_handoff(home, source):
    home.hook(
        "anna-stream", "hook", hook_event_name="Stop", last_assistant_message="Bye", at="2026-11-02 21:00"
    )
    home.ok("anna-stream", "add", "--from", "clock", "not a session", at="2026-11-05 07:00")
    report(home, "2026-11-03-morning", "- older")
    report(home, "2026-11-04-morning", "- replaced")
    report(home, "2026-11-04-morning-2", "- ⛔ tank is degraded")
    report(home, "2026-11-05-evening", "- not a morning report")
    home.write(home.record / "memory/MEMORY.md", "# Memory\n\nHandoff: swap the disk\n\nOther notes\n")
    text = context(home, source, at="2026-11-05 08:30")
    for words in (
        "verify it",
        "2 d 11 h ago",
        "1 day old):\n> - ⛔ tank is degraded\n\nHandoff: swap the disk\n",
    ):
        assert words in text
    assert "only watched" not in text
    assert ("just compacted" in text) == (source == "compact")
    assert "session_id `session-1`" in text
    assert len(list(home.record.glob("sessions/*/*.json"))) == 1


@pytest.mark.parametrize(
    "memory",
    ["\ufeffhandoff: swap it\r\n", "- **Handoff:** swap\r\n  it\r\n- next", "**Handoff (5 Nov)**: swap it"],
)
def test_the_handoff_line_is_found_as_people_write_it(home, memory):
    home.write(home.record / "memory/MEMORY.md", memory)
    assert "\nHandoff: swap it\n" in context(home)


def test_what_is_missing_or_failed_is_said(home):
    text = context(home)
    assert "no morning report yet" in text
    assert "no Handoff line" in text
    report(home, "2026-11-04-morning", "Nothing.", status=1)
    (home.record / "memory/MEMORY.md").mkdir(parents=True)
    text = context(home, env={"ANNA_WAKE_MODE": "sleepy"})
    for words in "morning run failed", "handoff line could not be read", "start-up document is missing":
        assert words in text


@pytest.mark.parametrize("filler", ["word ", "😀"])
def test_it_stays_within_the_context_limit_and_is_redacted(home, filler):
    token = "ghp_" + "a1B2" * 9
    report(home, "2026-11-04-morning", f"{token} {filler * 9000}")
    home.write(home.record / "memory/MEMORY.md", f"Handoff: {token} {filler * 9000}")
    home.write(home.record / "self/identity.md", filler * 20_000)
    text = context(home, "compact")
    assert 5_000 < len(text.encode("utf-16-le")) // 2 < 10_000
    assert "the rest is in the report" in text
    assert "record_session" in text
    assert token not in text


def test_a_restricted_role_is_told_nothing(home):
    assert home.hook("anna-session-start", hook_event_name="SessionStart", env={"ANNA_HEADLESS": "1"}) is None


@pytest.mark.slow
def test_another_device_asks_annas_machine_and_does_not_wait_for_it(home):
    machine = home.base / "machine"
    home.write(machine / "anna-record/memory/MEMORY.md", "Handoff: from afar\n")
    home.configure(continuity={"remote": "anna@home"})
    serve = script("anna-uplink")
    home.executable(home.programs / "ssh", f"HOME={machine} ANNA_WAKE_MODE= exec {serve} serve")
    text = context(home, env={"ANNA_WAKE_MODE": "deep_work"})
    assert "Handoff: from afar" in text
    assert "wakes (deep_work)" in text

    home.executable(home.programs / "ssh", "sleep 600")
    assert "anna@home, could not be reached" in context(home)
