"""A home that a released Anna filled opens whole, and what her manual offered is still there."""

import json
import re
import tomllib
from datetime import datetime, timedelta

import pytest

from support.bot import SAM, exchange, settle, use_echo
from support.checks import disk_at, finding, json_lines, write_check
from support.gate import DESTROY, ENGINE, RESTART, block, refusal
from support.home import ROOT, wait_for
from support.nix import copy_project
from support.released import RELEASES, unpack

START = datetime(2026, 11, 5, 9)
STOP = {"hook_event_name": "SubagentStop", "agent_type": ENGINE, "agent_id": "a1"}


@pytest.fixture(params=RELEASES.values())
def old(home, request):
    return unpack(request.param, home.base / "old")


@pytest.fixture
def released(home, telegram):
    """Runs a command of format 2, which is installed in a home that has a phone."""
    root = unpack(RELEASES[2], home.base / "old")

    def run(name, *args, **options):
        return home.ok(root / "bin" / name, *args, **options)

    run.root = root
    home.now = START
    disk_at(home, 41)
    home.configure(anna={"user": "Sam"}, bot={"allow_from": [SAM]})
    run("anna-install")
    yield run
    assert list(home.path.rglob("*.damaged*")) == []


def upgrade(home, telegram):
    home.ok("anna-install")
    telegram.outage = None
    telegram.sent.clear()


def later(home, *commands, **span):
    home.now += timedelta(**span)
    for command in commands:
        home.ok(*command.split())


def heard(telegram, words):
    return len([text for text in telegram.texts if words in text])


@pytest.mark.slow
def test_nothing_of_format_1_is_lost_and_no_open_fault_is_announced_again(home, telegram):
    old = unpack(RELEASES[1], home.base / "old")

    def released(name, *args, **options):
        return home.ok(old / "bin" / name, *args, **options)

    home.now = START
    disk_at(home, 41)
    home.configure(anna={"user": "Sam"})
    released("anna-install")
    released("anna-clock", "add", "10:00", "--ping", "--every", "day", "Take the pills")
    released("anna-clock", "add", "2026-11-30 08:00", "--run", "--every", "month", "Read the meter")
    released("anna-clock", "add", "friday", "Bins (the green one)")
    write_check(home, "pool", "⛔ pool: tank is degraded, 3 errors", "⛔ VM 101 is down", "⛔ VM 102 is down")
    write_check(home, "printer", "⛔ printer: out of paper")
    home.executable(home.programs / "zpool", "printf 'tank\\tFAULTED\\t-\\n'")
    released("anna-add-check", "zfs", "nas-pool")
    home.write(home.state / "gate-off", "")
    released("anna-watch", "mute", "printer", "+2d")
    released("anna-watch")
    released("anna-notify", "--key", "once", "Sent long ago")
    released("anna-sessions", "record", "--summary", "Fitted the disk", "--open-threads", "label the caddy")
    message = {
        "id": "1",
        "session": "s",
        "ts": "2026-11-04T08:00:00Z",
        "role": "user",
        "text": "The toner is upstairs",
    }
    released("anna-continuity", "ingest", stdin=json.dumps(message))
    released("anna-recall", "toner")
    released("anna-relay", "list")
    home.hook(old / "hooks/anna-gate-verdict", last_assistant_message=block(), **STOP)
    telegram.outage = 502
    released("anna-notify", "Queued before the upgrade")
    readers = "anna-clock list --all", "anna-watch muted", "anna-sessions list", "anna-continuity export"
    before = [released(*words.split()) for words in readers]
    telegram.outage = None
    telegram.sent.clear()

    home.ok("anna-install")
    assert [home.ok(*words.split()) for words in readers] == before
    assert home.ok("anna-notify", "--key", "once", "Sent long ago") == "already queued\n"
    assert "toner is upstairs" in home.ok("anna-recall", "toner")
    assert "label the caddy" in home.ok("anna-wake", "startup")
    for hours in 0.25, 1, 13:
        home.now += timedelta(hours=hours)
        home.ok("anna-clock", "tick")
        home.ok("anna-watch")
    assert telegram.texts == ["Queued before the upgrade", "Take the pills"]
    assert "2026-11-06 10:00 ping Take the pills" in home.ok("anna-clock", "list")

    write_check(home, "pool", "⛔ pool: tank is degraded, 4 errors", "⛔ VM 102 is down")
    home.ok("anna-watch")
    assert re.match(r"✅ Cleared after 14 h: pool: VM 101 is down\n", telegram.texts[2])
    (home.state / "gate-off").unlink()
    assert "own approval" in refusal(home, RESTART, at=datetime(2026, 11, 5, 9, 5))  # so its go was found
    assert list(home.state.rglob("*.damaged-*")) == []


# Format 2


@pytest.mark.slow
def test_open_faults_acks_mutes_history_and_inbound_alerts_carry_over(home, telegram, released):
    def pool(mark):
        write_check(home, "pool", finding(mark, f"tank is {mark}", id="tank", metrics={"used_percent": 40}))

    home.executable(home.programs / "docker", "echo 'web Up 2 weeks'")
    released("anna-add-check", "containers", "web")
    pool("⛔")
    write_check(home, "guests", "⛔ VM 101 is down", "⛔ VM 102 is down")
    write_check(home, "printer", "⛔ printer: out of paper")
    write_check(home, "mail", "⛔ mail: the queue is stuck")
    released("anna-watch", "mute", "printer", "2d")
    released("anna-alert", "raise", "cellar", "water on the floor")
    released("anna-alert", "beat", "dump", "--within", "2h")
    released("anna-watch")
    released("anna-watch", "ack", "pool")
    write_check(home, "mail", "OK mail: flowing")
    for _ in range(2):
        home.now += timedelta(minutes=15)
        released("anna-watch")
    assert heard(telegram, "Cleared") == 1
    muted = released("anna-watch", "muted", "--until")

    upgrade(home, telegram)
    assert home.ok("anna-watch", "muted", "--until") == muted
    later(home, "anna-watch", minutes=15)
    assert telegram.texts == []
    assert re.search("(?s)cellar.*dump|dump.*cellar", home.ok("anna-alert", "list"))
    assert "the queue is stuck" in home.ok("anna-history", "faults")
    assert "used_percent" in home.ok("anna-history", "pool", "--json")

    write_check(home, "guests", "⛔ VM 102 is down")
    for _ in range(6):
        later(home, "anna-watch", minutes=35)
    assert re.search(r"✅.*VM 101", "\n".join(telegram.texts))
    assert heard(telegram, "dump") == 1
    telegram.sent.clear()
    later(home, "anna-watch", hours=10)
    # What was not answered is sent again, and what was acknowledged or muted is not.
    assert [heard(telegram, words) for words in ("VM 102", "water", "tank", "paper")] == [1, 1, 0, 0]
    pool("OK")
    later(home, "anna-watch", minutes=15)
    later(home, "anna-watch", minutes=15)
    assert re.search(r"✅.*tank", "\n".join(telegram.texts))


@pytest.mark.slow
def test_reminders_the_outbox_and_the_bots_messages_and_buttons_carry_over(home, telegram, released):
    use_echo(home)
    released("anna-clock", "add", "09:01", "--ping", "--nag", "30min", "Feed the cat")
    released("anna-clock", "add", "10:00", "--ping", "--every", "day", "Take the pills")
    released("anna-clock", "add", "2026-11-30 08:00", "--run", "--every", "month", "Read the meter")
    write_check(home, "pool", "⛔ pool: tank is degraded")
    home.now += timedelta(minutes=2)
    for command in "anna-clock tick", "anna-watch", "anna-digest", "anna-notify --key once Sent-long-ago":
        released(*command.split())
    reminder, alert = telegram.showing("Feed the cat"), telegram.shown[1]
    bot = home.start(released.root / "bin/anna-tg-direct")
    exchange(telegram, released("anna-tg-pair").split()[-1], sender=77)
    hold = home.write("hold", "")
    telegram.receive("Is the door shut?", date=int(START.timestamp()))
    wait_for((home.path / "claude-runs.jsonl").exists)
    bot.terminate()
    bot.communicate()
    hold.unlink()
    telegram.outage = 502
    released("anna-notify", "Queued before the upgrade")
    reminders = released("anna-clock", "list", "--all")

    upgrade(home, telegram)
    assert home.ok("anna-clock", "list", "--all") == reminders
    assert home.ok("anna-notify", "--key", "once", "Sent-long-ago") == "already queued\n"
    assert "77\tpaired" in home.ok("anna-tg-pair", "--list")
    later(home, "anna-clock tick", "anna-digest", minutes=35)
    home.start("anna-tg-direct")
    telegram.press("Done", reminder)
    telegram.press("Ack", alert)
    settle(home, telegram)
    assert "✓" in reminder["text"] and "✓" in alert["text"]
    later(home, "anna-clock tick", "anna-watch", hours=1)
    expected = "Queued before the upgrade", "Feed the cat", "heard Is the door shut?", "Take the pills"
    assert [heard(telegram, words) for words in expected] == [1, 1, 1, 1]
    assert len(telegram.texts) == len(expected)


@pytest.mark.slow
def test_verdicts_approvals_changes_the_pause_and_the_relay_carry_over(home, telegram, released):
    def gate(call):
        hook = released.root / "hooks/anna-gate-hook"
        return home.hook(hook, tool_name="Bash", tool_input={"command": call}, tool_use_id="call-1")

    def request(call):
        home.hook(
            released.root / "hooks/anna-gate-verdict", last_assistant_message=block(action=call), **STOP
        )
        gate(call)
        return json_lines(released("anna-approve", "list", "--json"))

    home.configure(relay={"enabled": True})
    assert request(RESTART) == []
    (approved,) = request(DESTROY)
    released("anna-approve", approved["id"])
    (waiting,) = (one for one in request(f"{DESTROY}er") if one["id"] != approved["id"])
    released("anna-relay", "send", "Look at the NAS")
    released("anna-pause", "5min")

    upgrade(home, telegram)
    assert RESTART in home.ok("anna-changes")
    assert "Look at the NAS" in home.ok("anna-relay", "list")
    assert "paused" in refusal(home, RESTART)
    home.now += timedelta(minutes=6)
    assert "own approval" in refusal(home, RESTART)  # its go never said that it destroys nothing
    assert refusal(home, DESTROY) == ""
    assert refusal(home, DESTROY) and refusal(home, f"{DESTROY}er")
    home.ok("anna-approve", waiting["id"])
    assert refusal(home, f"{DESTROY}er") == ""


@pytest.mark.slow
def test_her_memory_her_runs_and_the_state_of_her_backup_carry_over(home, telegram, released):
    use_echo(home)
    message = {"id": "1", "session": "s", "ts": "2026-11-04T08:00:00Z", "role": "user"}
    released("anna-continuity", "ingest", stdin=json.dumps(message | {"text": "The toner is upstairs"}))
    released("anna-sessions", "record", "--summary", "Fitted the disk", "--open-threads", "label the caddy")
    released("anna-note", "The spare key is blue")
    said = {"type": "user", "uuid": "u1", "timestamp": "2026-11-05T08:30:00Z", "sessionId": "s1"}
    said |= {"cwd": "/home/sam", "message": {"content": "Move the router"}}
    transcript = home.write(".claude/projects/-home-sam/s1.jsonl", json.dumps(said) + "\n")
    ended = {"session_id": "s1", "transcript_path": str(transcript), "hook_event_name": "SessionEnd"}
    home.hook(released.root / "hooks/anna-session-draft", **ended)
    for command in "anna-wake startup", "anna-recall toner", "anna-run Hello":
        released(*command.split())
    home.configure(backup={"repository": str(home.base / "backup")})
    home.write(home.secrets / "restic", "a password")
    home.executable(home.programs / "restic", "echo 'Fatal: the disk is on fire' >&2; exit 1")
    home.run(released.root / "bin/anna-backup", "run")
    readers = "anna-sessions list", "anna-continuity export", "anna-rhythm"
    before = [released(*words.split()) for words in readers]

    upgrade(home, telegram)
    assert [home.ok(*words.split()) for words in readers] == before
    assert "toner is upstairs" in home.ok("anna-recall", "toner")
    assert "spare key is blue" in home.ok("anna-recall", "spare key")
    assert "label the caddy" in home.ok("anna-wake", "startup")
    assert "the disk is on fire" in home.run("anna-doctor").stdout
    home.hook("anna-session-draft", **ended)
    (draft,) = home.state.glob("drafts/*.md")
    assert draft.read_text().count("Move the router") == 1
    home.ok("anna-run", "Hello again")
    assert len(json_lines((home.state / "runs.jsonl").read_text())) == 2


# The program


def names_in(folder):
    return {file.name for file in folder.iterdir()}


@pytest.mark.parametrize("has_manifest", [True, False])
def test_pulling_a_clone_leaves_a_link_for_each_command_and_no_other(home, has_manifest):
    clone = unpack(RELEASES[2], home.base / "clone")
    home.ok(clone / "bin/anna-install")
    (home.path / "bin/anna-mine").symlink_to("/nowhere")
    clone.rename(home.base / "before the pull")
    copy_project(clone)
    if not has_manifest:
        home.config_file.with_name("installed.json").unlink()
    home.ok(clone / "bin/anna-install")
    assert names_in(home.path / "bin") == {*names_in(clone / "bin"), "anna-mine"}


def test_every_released_setting_tool_and_kind_of_check_is_still_there(old):
    def names(root):
        def table(name):
            return tomllib.loads((root / f"lib/{name}.toml").read_text())

        settings = {f"{name}.{key}" for name, keys in table("defaults").items() for key in keys}
        return {*settings, *table("mcp-tools")["tools"], *names_in(root / "lib/checks")}

    assert names(old) - names(ROOT) == set()


def test_every_command_that_the_released_manual_gave_to_people_is_still_there(home):
    old = unpack(RELEASES[2], home.base / "old")
    manual = (old / "docs/commands.md").read_text().partition("## Run by timers")[0]
    commands = set(re.findall(r"`((?:anna|backlog)-[a-z-]+)`", manual)) & names_in(old / "bin")
    assert len(commands) > 30
    assert commands - names_in(ROOT / "bin") == set()
