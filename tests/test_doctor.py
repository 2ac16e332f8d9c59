"""Each test breaks something, sees the doctor name it, and applies the fix that was printed."""

import getpass
import json
import os
import re

import pytest

from support.brain import Brain
from support.checks import disk_at, json_lines, section
from support.codex import Codex, trust_hooks
from support.home import Home, need, script, wait_for
from support.sshd import Sshd
from support.telegram import CHAT, TOKEN


def doctor(home, *before, **options):
    """The findings by topic. `before` is a command that the doctor is run through."""
    result = home.run(*before, script("anna-doctor"), "--json", **options)
    findings = json.loads(result.stdout)
    assert result.returncode == any(one["mark"] == "⛔" for one in findings)
    return {one["topic"]: [other for other in findings if other["topic"] == one["topic"]] for one in findings}


def named(found, topic, mark, words):
    (finding,) = [one for one in found[topic] if words in one["text"]]
    assert finding["mark"] == mark
    return finding


def apply(home, *findings, **options):
    for finding in findings:
        home.ok("sh", "-c", re.search("run `(.*)`$", finding["fix"])[1], **options)


def assert_well(home, *topics, **options):
    found = doctor(home, **options)
    assert [one for topic in topics for one in found[topic] if one["mark"] != "OK"] == []


@pytest.fixture
def home(home):
    disk_at(home, 41)
    return home


def test_a_home_before_and_after_anna_start(home, systemd):
    found = doctor(home)
    named(found, "record", "⚠", "there is no record")
    named(found, "settings", "⚠", "is missing, and ")
    apply(home, named(found, "timers", "⛔", "anna-clock.timer, anna-morning.timer"))
    lines = home.ok("anna-doctor").splitlines()
    assert {"OK timers: 4 running", "OK gate: it holds a sample command"} <= set(lines)
    assert {"record:", "settings:", "config:", "modes:"} <= {
        line.split()[1] for line in lines if "OK" in line
    }
    assert lines[lines.index("⚠ backup: Anna is not backed up") + 1].startswith("   fix: set backup.repos")
    assert home.stream() == []

    systemd.ctl("stop", "anna-clock.timer")
    broken = home.executable(home.programs / "python3", "exit 1")
    home.run("systemctl", "--user", "start", "anna-clock.service")
    broken.unlink()
    home.configure(runs={"morning": "05:00"})
    found = doctor(home)
    named(found, "settings", "⚠", "anna-morning.timer is stale")
    apply(home, named(found, "timers", "⚠", "failed last"), named(found, "timers", "⛔", "anna-clock.timer"))
    assert_well(home, "timers", "settings")


def test_a_misspelt_key_gets_a_suggestion_and_the_rest_is_still_examined(home):
    home.write(home.config_file, '[anna]\ntimzone = "UTC"\n')
    found = doctor(home)
    named(found, "config", "⛔", "did you mean anna.timezone? (at line 2)")
    named(found, "gate", "OK", "holds")
    named(found, "timers", "⚠", "no systemd user manager")


def test_programs_that_are_missing_old_or_broken(home):
    home.configure(backup={"repository": "~/backups"})
    home.executable(home.programs / "claude", "echo '2.1.99 (Claude Code)'")
    home.executable(home.programs / "screen", "exit 3")
    found = doctor(home)
    named(found, "programs", "⛔", "restic is missing")
    named(found, "programs", "⛔", "2.1.99")
    named(found, "programs", "⚠", "screen does not give its version")


def test_file_modes(home):
    home.write(home.secrets / "claude-oauth", "x", 0o644)
    home.write(home.record / "checks/pool", "#!/bin/sh\necho OK")
    home.write(home.state / "x", "").parent.chmod(0o755)
    found = doctor(home)
    faults = ("⛔", "claude-oauth lets"), ("⚠", "state/anna lets"), ("⚠", "pool is not executable")
    apply(home, *(named(found, "modes", *fault) for fault in faults))
    assert_well(home, "modes")


def test_linger(home, systemd):
    """Turning it on for real would change this machine, so logind's folder is a private one."""
    private = [
        need("unshare"),
        "--mount",
        *(["--map-current-user", "--keep-caps"] if os.getuid() else []),
        "sh",
        "-c",
    ]
    mount = "mount -n -t tmpfs tmpfs /var/lib/systemd && mkdir /var/lib/systemd/linger"
    finding = named(doctor(home, *private, f'{mount} && "$0" "$@"'), "linger", "⚠", "log out")
    assert finding["fix"] == f"run `sudo loginctl enable-linger {getpass.getuser()}`"
    enable = f"touch /var/lib/systemd/linger/{getpass.getuser()}"
    named(doctor(home, *private, f'{mount} && {enable} && "$0" "$@"'), "linger", "OK", "on")


@pytest.mark.slow
def test_invalid_settings_and_a_gate_that_is_off_or_unhooked(home):
    home.ok("anna-install")
    brain = home.path / ".claude/anna-brain-settings.json"
    brain.write_text(brain.read_text().replace('"Bash|', '"'))
    home.write(".claude/anna-session-settings.json", "{,")
    headless = home.path / ".claude/anna-headless-settings.json"
    headless.write_text(headless.read_text().replace("dontAsk", "acceptEdits"))
    home.write(home.state / "gate-off", "")
    everyday = home.write(".claude/settings.json", '{"disableAllHooks": true}')
    rules = home.write(home.config_file.with_name("gate.toml"), "exakt = true")
    home.ok("anna-stream", "hook", stdin="not JSON")
    found = doctor(home)
    named(found, "gate", "⛔", "turns off every hook")
    named(found, "gate", "⚠", "exakt")
    named(found, "hooks", "⚠", "hook failed: JSONDecodeError")
    named(found, "settings", "⚠", "brain-settings.json was changed by hand")
    everyday.unlink()
    rules.write_text('approve = "destroy"\n')
    apply(
        home,
        named(found, "gate", "⛔", "switched off"),
        named(found, "gate", "⛔", "does not hold"),
        named(found, "settings", "⛔", "not a JSON object"),
        named(found, "settings", "⛔", "dontAsk"),
    )
    assert_well(home, "gate", "settings")


@pytest.mark.slow
def test_the_login_as_the_last_run_saw_it(home, model):
    home.use("screen")
    model.outage = 401
    home.run("anna-run", "hello")
    finding = named(doctor(home), "login", "⛔", "logged out")
    model.outage = None
    apply(home, finding)
    assert_well(home, "login", "programs", "capture")


def test_the_token_the_outbox_and_the_bot(home, telegram, systemd):
    home.executable(home.programs / "claude", "echo 9.9.9")
    token, chat = home.secrets / "telegram-ops", home.state / "telegram-ops.chat"
    token.write_text("1:wrong\n")
    home.ok("anna-notify", "hello", at="2020-01-01 08:00")
    chat.rename(home.base / "chat")
    home.write(home.state / "telegram-ops/trouble.json", '{"error": "Conflict"}')
    found = doctor(home)
    assert str(token) in named(found, "token", "⛔", "401")["fix"]
    assert "anna-tg-pair" in named(found, "bot", "⛔", "no chat")["fix"]
    named(found, "bot", "⛔", "cannot hear you: Conflict")
    token.write_text(TOKEN)
    (home.base / "chat").rename(chat)
    apply(home, named(found, "outbox", "⛔", "stuck"), named(found, "bot", "⛔", "not running"))
    wait_for(lambda: any(method == "getUpdates" for method, _ in telegram.calls))
    assert_well(home, "token", "outbox", "bot")
    token.unlink()
    assert "⛔ token: the bot has no token" in home.run("anna-doctor", "--wiring").stdout


def test_an_allowed_sender_is_a_chat_to_write_to(home, telegram):
    (home.state / "telegram-ops.chat").unlink()
    home.configure(bot={"allow_from": [CHAT]})
    assert [finding for finding in doctor(home) if "no chat" in str(finding)] == []


def test_pairing_gives_the_bot_a_chat(home, telegram, systemd):
    home.executable(home.programs / "claude", "echo 9.9.9")
    (home.state / "telegram-ops.chat").unlink()
    found = doctor(home)
    apply(home, named(found, "bot", "⛔", "not running"))
    pair = re.match("run `(.*)`, and send", named(found, "bot", "⛔", "no chat")["fix"])[1]
    telegram.receive(home.ok("sh", "-c", pair).split()[-1])
    wait_for(lambda: any(text.startswith("Paired.") for text in telegram.texts))
    assert_well(home, "bot")


@pytest.mark.slow
def test_a_reminder_that_is_past_due(home, telegram):
    home.ok("anna-clock", "add", "09:00", "--ping", "Dentist", at="2020-01-01 08:00")
    apply(home, named(doctor(home), "outbox", "⛔", "should have fired"))
    assert telegram.texts == ["Dentist (late: was due 2020-01-01 09:00)"]
    assert_well(home, "outbox")


def test_the_relay(home, telegram, systemd):
    home.configure(relay={"enabled": True})
    found = doctor(home)
    assert named(found, "relay", "⛔", "brain side offline")["fix"].endswith("anna-day open`")
    apply(home, named(found, "relay", "⛔", "anna-relay.service is not active"))
    wait_for(lambda: any(method == "getUpdates" for method, _ in telegram.calls))
    assert_well(home, "relay", at="2026-11-05 02:00")  # when the brain is meant to be closed

    for number in range(6):
        home.run("anna-relay", "send", f"job {number}", env={"ANNA_ROLE": "bot"})
    apply(home, named(doctor(home), "relay", "⛔", "breaker is open"))
    wait_for(lambda: not (home.state / "relay/intake.json").exists())
    assert "breaker" not in str(doctor(home)["relay"])


@pytest.mark.slow
def test_a_brain_that_should_be_open(home, telegram, model):
    home.configure(relay={"enabled": True})
    Brain(home)
    apply(home, named(doctor(home, at="2026-11-05 12:00"), "relay", "⛔", "brain side offline"))
    assert "brain side" not in str(doctor(home, at="2026-11-05 12:00")["relay"])
    assert "OK relay: brain side online" in home.ok("anna-checks", "relay")


@pytest.mark.slow
def test_the_records_remote(home):
    apply(home, named(doctor(home), "record", "⚠", "there is no record"))
    assert_well(home, "record")
    home.git("remote", "add", "origin", home.base / "remote.git")
    named(doctor(home), "record", "⚠", "the record has 1 commit not yet pushed")
    home.run("anna-record", "push")
    finding = named(doctor(home), "record", "⚠", "push failed")
    home.git("init", "--bare", home.base / "remote.git")
    apply(home, finding)
    assert_well(home, "record")
    home.git("commit", "--allow-empty", "-m", "By hand")
    apply(home, named(doctor(home), "record", "⚠", "not yet pushed"))
    assert_well(home, "record")


@pytest.mark.slow
def test_capture(home, everyday_programs):
    (home.base / "machine").mkdir()
    machine = Home(home.base / "machine", everyday_programs)
    (machine.state / "continuity.db").mkdir(parents=True)
    named(doctor(machine), "capture", "⛔", "continuity.db")
    (machine.state / "continuity.db").rmdir()
    link = Sshd(home, machine)
    message = {"id": "1", "session": "s", "ts": "2026-11-05T08:00:00Z", "role": "user", "text": "hello"}
    home.ok("anna-uplink", "add", "claude", stdin=json.dumps(message) + "\n")
    finding = named(doctor(home), "capture", "⚠", "upload, in 1 file")
    link.start()
    try:
        apply(home, finding)
    finally:
        link.stop()
    assert_well(home, "capture")
    home.write(home.state / "uplink/damaged/1.batch", "torn")
    apply(home, named(doctor(home), "capture", "⚠", "damaged batch"))
    assert_well(home, "capture")


@pytest.mark.slow
def test_codex_without_its_hooks(home):
    """The fix opens Codex for the user to trust the hooks in, so here it is given one task instead."""
    with Codex() as codex:
        codex.connect(home)
        fix = named(doctor(home), "capture", "⚠", "codex's hooks are not configured")["fix"]
        apply(home, {"fix": f"{fix[:-1]} -- exec --skip-git-repo-check hello`"})
        named(doctor(home), "capture", "⚠", "not trusted")
        trust_hooks(home)
        assert_well(home, "capture")


@pytest.mark.slow
def test_the_last_backup(home):
    home.use("restic")
    home.configure(backup={"repository": str(home.base / "backups")})
    home.ok("anna-install")
    home.ok("anna-stream", "add", "hello")
    apply(home, named(doctor(home), "backup", "⛔", "no password"))
    assert_well(home, "backup")
    for state, words in [
        ({"last_ok": "2020-01-01T03:00:00Z"}, "is from 2020-01-01"),
        ({"last_error": "disk full"}, "failed: disk full"),
    ]:
        home.write(home.state / "backup.json", json.dumps(state))
        assert re.search(
            f"⛔ backup: .*{words}.*\n.*anna-backup run`", home.run("anna-doctor", "--wiring").stdout
        )
        apply(home, named(doctor(home), "backup", "⛔", words))
        assert_well(home, "backup")


@pytest.mark.parametrize(
    ("layers", "mark", "words"),
    [
        ("printf 'lvm\\ncrypt\\npart\\ndisk\\n'", "OK", "are encrypted"),
        ("printf 'part\\ndisk\\n'", "⚠", "not encrypted"),
        ("exit 32", "⚠", "cannot tell"),
    ],
)
def test_disk_encryption_by_what_lsblk_says(home, layers, mark, words):
    home.record.mkdir()
    home.executable(home.programs / "findmnt", "echo ext4 /dev/mapper/root")
    home.executable(home.programs / "lsblk", layers)
    named(doctor(home), "encryption", mark, words)


@pytest.mark.slow
def test_checks_that_are_blind_on_a_new_machine(home):
    home.executable(home.programs / "ssh", "echo 'Permission denied (publickey).' >&2; exit 255")
    home.ok("anna-add-check", "zfs", "nas-pool", "--ssh", "nas")
    assert "~/.ssh" in named(doctor(home), "checks", "⛔", "nas-pool is blind")["fix"]


def test_only_a_home_that_has_turned_approvals_off_is_advised_to_ask_for_them(home):
    assert "destroys data" not in str(doctor(home)["gate"])
    home.write(home.config_file.with_name("gate.toml"), 'approve = "none"')
    assert "gate.toml" in named(doctor(home), "gate", "⚠", "destroys data")["fix"]


def test_a_forced_command_that_names_the_old_home(home):
    keys = [
        'restrict,command="/home/old/bin/anna-alert serve" ssh-ed25519 AAAA nas',
        f'command="{script("anna-alert")} serve --urgent" ssh-ed25519 AAAA ups',
        '# command="/gone/anna-uplink serve" ssh-ed25519 AAAA laptop',
    ]
    home.write(".ssh/authorized_keys", "\r\n".join(keys))
    (fault,) = [line for line in section(home, "anna") if "authorized_keys" in line]
    assert fault.startswith("⛔") and "/home/old/bin/anna-alert, which is not there" in fault


def test_each_secret_is_expected_again_and_an_empty_one_is_a_fault(home):
    home.write(home.secrets / "claude-oauth", "token")
    home.write(home.secrets / "ntfy-inbound", "\n")
    found = [one for one in json_lines(home.ok("anna-checks", "--json", "anna")) if one.get("lasting")]
    assert {one["id"]: one["mark"] for one in found} == {"file:claude-oauth": "OK", "file:ntfy-inbound": "⛔"}
    assert "REDACTED" not in str(found)
    named(doctor(home), "secrets", "⛔", "is empty")
