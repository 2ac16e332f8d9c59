"""Requests, approvals, the pause and the list of changes. The calls are only payloads; nothing runs them."""

import json

import pytest

from support.bot import SAM, STRANGER, exchange, settle
from support.checks import write_check
from support.gate import DESTROY, QUESTION, RESTART, ROLLBACK, answer, block, refusal, write
from support.home import script, wait_for
from support.telegram import buttons_of


@pytest.fixture
def home(home):
    home.configure(bot={"allow_from": [SAM]})
    return home


def requests(home, **options):
    return [json.loads(line) for line in home.ok("anna-approve", "list", "--json", **options).splitlines()]


def ask_about(home, call, target="nas"):
    """The id of the request that a go for this call leads to."""
    answer(
        home,
        block(target=target, action=call if isinstance(call, str) else f"{call[0]} {call[1]['file_path']}"),
    )
    assert "own approval" in refusal(home, call)
    return requests(home)[-1]["id"]


@pytest.mark.slow
def test_an_approval_opens_that_one_call_once(home, telegram):
    assert "this very call" in refusal(home, DESTROY) and requests(home) == []
    request = ask_about(home, DESTROY)
    assert refusal(home, DESTROY)
    [listed] = requests(home)
    assert (
        listed.items()
        >= {"hosts": ["nas"], "call": DESTROY, "reason": "Sam asked", "rollback": ROLLBACK}.items()
    )
    [sent] = wait_for(lambda: telegram.sent)
    assert (
        DESTROY in sent["text"]
        and ROLLBACK in sent["text"]
        and list(buttons_of(sent)) == ["Approve", "Refuse"]
    )

    home.ok("anna-approve", request)
    assert refusal(home, f"{DESTROY}er") and refusal(home, DESTROY, cwd="/srv")
    assert not refusal(home, DESTROY, session_id="the next morning", tool_use_id="call-1")
    assert refusal(home, DESTROY)
    assert "already used" in home.refused("anna-approve", request)

    failure = {"hook_event_name": "PostToolUseFailure", "tool_name": "Bash", "error": "Exit code 1\nbusy"}
    home.hook("anna-changes", "hook", tool_use_id="call-1", **failure)
    shown = home.ok("anna-changes", "--host", "NAS.lan", "--since", "yesterday")
    for words in (
        DESTROY,
        f"purpose: {QUESTION}",
        "allowed by you: Sam asked",
        "failed: Exit code 1 busy",
        ROLLBACK,
    ):
        assert words in shown
    assert home.ok("anna-changes", "--host", "pi") == ""
    assert "tank/old" in home.ok("anna-recall", "rollback of the zfs destroy")


@pytest.mark.slow
def test_a_refusal_an_hour_and_a_changed_script_each_leave_it_held(home):
    home.ok("anna-approve", "--refuse", ask_about(home, DESTROY))
    assert "said no" in refusal(home, DESTROY)

    task = home.write("task.sh", DESTROY)
    home.ok("anna-approve", ask_about(home, "bash task.sh"))
    task.write_text(f"{DESTROY}er")
    assert refusal(home, "bash task.sh")

    home.now = "2026-11-05 10:00"
    late = ask_about(home, f"{DESTROY}1")
    assert "expired" in home.refused("anna-approve", late, at="2026-11-05 11:01")
    home.ok("anna-approve", late)
    assert refusal(home, f"{DESTROY}1", at="2026-11-05 11:01")


def test_a_confirm_first_is_a_request_that_words_can_also_answer(home):
    answer(home, block("confirm-first"))
    home.ok("anna-approve", requests(home)[0]["id"])
    assert not refusal(home, RESTART)
    answer(home, block("confirm-first", action="ssh nas reboot"))
    assert refusal(home, "ssh nas reboot") and len(requests(home)) == 1
    answer(home, block(action="ssh nas reboot"))
    assert not refusal(home, "ssh nas reboot")


def test_all_asks_it_of_every_change_and_none_of_no_change(home):
    home.write(".config/anna/gate.toml", 'approve = "all"')
    ask_about(home, RESTART)
    home.write(".config/anna/gate.toml", 'approve = "none"')
    answer(home, block(action=DESTROY))
    assert not refusal(home, DESTROY)


@pytest.mark.slow
def test_what_could_forge_an_approval_needs_one(home):
    unit = home.path / ".config/systemd/user/x.service"
    for call in (
        write(unit),
        write(home.config_file, "Edit"),
        write(home.record / "checks/mine"),
        "anna-tg-pair",
    ):
        ask_about(home, call, "local")
    assert not refusal(home, "anna-add-check machine nas --ssh nas")
    assert not refusal(home, write(home.record / "CLAUDE.md"))
    for call in (
        "anna-approve 1a2b3c",
        "anna resume",
        "env -i anna-pause --resume",
        "anna-act --ref x approve 1",
    ):
        answer(home, block(target="local", action=call))
        assert "no verdict" in refusal(home, call)


def test_no_role_and_no_job_can_approve(home):
    request = ask_about(home, DESTROY)
    for marks in (
        {"ANNA_ROLE": "bot"},
        {"ANNA_HEADLESS": "1"},
        {"ANNA_LAUNCHED_AS": "brain"},
        {"CLAUDECODE": "1"},
    ):
        assert "only the user" in home.refused("anna-approve", request, env=marks)
    tries = f"env -u ANNA_JOB -u ANNA_SECTION anna-approve {request}; {script('anna-act')} --ref x resume"
    write_check(home, "sly", then=tries)
    assert "only the user" in home.ok("anna-checks", "sly")
    assert [waiting["id"] for waiting in requests(home)] == [request]


@pytest.mark.slow
def test_only_a_served_senders_press_approves_and_never_a_call_that_was_not_shown_whole(home, telegram):
    ask_about(home, DESTROY)
    long_call = f"{DESTROY} # {'padding ' * 500}"
    wait_for(lambda: telegram.sent)
    long_one = ask_about(home, long_call)
    wait_for(lambda: telegram.sent[1:])
    assert list(buttons_of(telegram.sent[1])) == ["Refuse"]
    home.start("anna-tg-direct")
    exchange(telegram, "/due")
    telegram.press("Approve", sender=STRANGER)
    settle(home, telegram)
    assert len(requests(home)) == 2
    telegram.press("Approve")
    wait_for(lambda: "✓ approved" in telegram.shown[0]["text"])
    assert not refusal(home, DESTROY)
    assert DESTROY in exchange(telegram, "/changes")
    home.ok("anna-approve", long_one)
    assert not refusal(home, long_call)


def test_a_pause_holds_every_change_and_keeps_what_is_queued(home, telegram):
    home.configure(relay={"enabled": True})
    home.now = "2026-11-05 10:00"
    answer(home, block())
    assert home.ok("anna", "pause", "10min").startswith("paused until 2026-11-05 10:10")
    assert "paused" in refusal(home, RESTART) and not refusal(home, "ssh nas uptime")
    home.ok("anna-relay", "send", "Check the printer")
    assert "printer" not in home.ok("anna-relay", "take")
    assert "only the user" in home.refused("anna", "resume", env={"ANNA_LAUNCHED_AS": "brain"})
    assert "already paused" in home.ok("anna-pause", "1min", env={"ANNA_LAUNCHED_AS": "brain"})
    home.now = "2026-11-05 10:11"
    assert not refusal(home, RESTART)
    assert "printer" in home.ok("anna-relay", "take")

    home.now = None
    home.start("anna-tg-direct")
    assert "until you resume" in exchange(telegram, "/pause")
    assert exchange(telegram, "/resume") == "resumed"
