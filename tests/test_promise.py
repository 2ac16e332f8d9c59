"""The watch's promise: whatever breaks, within 90 minutes the user is told or the dead-man's pings stop.

A home is lived in, and each file that it then has is damaged in each way. So a new store joins by itself.
The config, the secrets and the record are emptied or removed instead, and then brought back.
"""

import json
import re
import shutil
import subprocess
from datetime import datetime, timedelta

import pytest

from support.bot import SAM, exchange, settle, use_echo
from support.checks import DeadMan, disk_at, finding, section, write_check
from support.cures import come_to_rest
from support.disk import SmallDisk
from support.gate import DESTROY, RESTART, answer, block, refusal
from support.home import ROOT
from support.ntfy import Ntfy
from support.telegram import refusal as telegram_says

pytestmark = pytest.mark.slow

START = datetime(2026, 11, 5, 9)


def wrong_fields(data):
    try:
        return json.dumps(
            dict.fromkeys(json.loads(data.splitlines()[0] if data.count(b"\n{") else data), 7.5)
        ).encode()
    except (ValueError, TypeError):
        return b'{"ts": 7.5}\n\xff\xfe'


DAMAGES = {
    "empty": lambda data: b"",
    "cut short": lambda data: data[: len(data) // 2],
    "a list": lambda data: b"[1, 2]\n",
    "wrong fields": wrong_fields,
}
# Names that differ from run to run, or from one item to the next, and the cache of each file in lib.
VARYING = re.compile(r"%.*%lib%.*|[0-9a-f]{8,}|\d+|(?<=requests/)\w+")


class Lab:
    """A home with a pool to watch, a reminder to come, a phone and a dead-man service."""

    def __init__(self, home, telegram, dead_man):
        self.home, self.telegram, self.dead_man = home, telegram, dead_man
        home.now = START
        disk_at(home, 41)
        home.configure(watch={"ping_url": dead_man.url, "ping_when": "alive"}, bot={"allow_from": [SAM]})
        home.ok("anna-install")
        self.pool("OK")
        home.ok("anna-clock", "add", "10:00", "--ping", "Take the pills")
        home.ok("anna-watch")
        assert (dead_man.pings, telegram.texts) == (1, [])

    def pool(self, mark):
        write_check(
            self.home, "pool", finding(mark, f"tank is {mark}", id="tank", metrics={"used_percent": 40})
        )

    def run_timers(self, minutes, *commands):
        """Gives whether the dead-man was pinged."""
        self.home.now, before = START + timedelta(minutes=minutes), self.dead_man.pings
        for command in "anna-clock tick", "anna-watch", *commands:
            self.home.run(*command.split())
        return self.dead_man.pings > before

    def heard(self, words):
        return len([text for text in self.telegram.texts if words in text])

    def live(self):
        """Use every part of Anna that keeps something."""
        home, telegram = self.home, self.telegram
        use_echo(home)
        home.configure(relay={"enabled": True})
        home.ok("anna-watch", "mute", "relay", "1d")
        home.ok("anna-clock", "add", "09:01", "--ping", "--nag", "12h", "Nagging")
        home.ok("anna-clock", "add", "+1min", "--ping", "Late", at=START - timedelta(hours=3))
        home.ok("anna-alert", "beat", "dump")
        write_check(home, "printer", "⛔ the printer is out of paper")
        home.executable(home.programs / "docker", "echo 'web Up 2 seconds'")
        home.ok("anna-add-check", "containers", "web")
        message = {"id": "1", "session": "s", "ts": "2026-11-05T08:00:00Z", "role": "user", "text": "hello"}
        home.ok("anna-continuity", "ingest", stdin=json.dumps(message))
        home.ok("anna-sessions", "record", "--summary", "Worked", "--anticipating", "more")
        home.ok("anna-wake", "startup")
        home.ok("anna-recall", "hello")
        home.ok("anna-relay", "send", "a job")
        refusal(home, RESTART)
        answer(home, block())
        refusal(home, RESTART)
        refusal(home, DESTROY)
        home.ok("anna-run", "Say hello")
        self.run_timers(2, "anna-digest")
        come_to_rest(home)
        bot = home.start("anna-tg-direct")
        telegram.receive(home.ok("anna-tg-pair").split()[-1], sender=77)
        exchange(telegram, "hello", date=int(START.timestamp()))
        settle(home, telegram)
        bot.terminate()
        bot.communicate()
        home.ok("anna-pause", "1min")
        telegram.faults["sendMessage"] = [502]
        home.ok("anna-notify", "Waiting")

    def files(self):
        """One file of each kind, other than those whose content is never read."""
        places = (
            self.home.state,
            self.home.path / ".cache/anna",
            self.home.config_file.with_name("installed.json"),
        )
        found = sorted(file for place in places for file in (place, *place.rglob("*")) if file.is_file())
        kinds = {
            VARYING.sub("N", str(file.relative_to(self.home.path))): file
            for file in found
            if file.stat().st_size
        }
        return list(kinds.values())


@pytest.fixture
def lab(home, telegram):
    with DeadMan() as dead_man:
        yield Lab(home, telegram, dead_man)


def use_the_rest(lab):
    """What is not on a timer must still start, and none may end in a traceback."""
    home = lab.home
    home.run("anna", "resume")  # a pause that cannot be read still holds
    for command in (
        "anna-run hello",
        "anna-wake startup",
        "anna-recall hello",
        "anna-relay list",
        "anna-status",
    ):
        assert home.run(*command.split()).returncode == 0, command
    held = home.hook("anna-gate-hook", tool_name="Bash", tool_input={"command": "ssh web sudo reboot"})
    assert held["hookSpecificOutput"]["permissionDecision"] == "deny"
    bot = home.start("anna-tg-direct")
    exchange(lab.telegram, "still there", date=int(home.now.timestamp()))
    settle(home, lab.telegram)
    bot.terminate()
    assert "Traceback" not in bot.communicate()[1] and lab.heard("heard still there") == 1


def assert_promise_after(lab, files, damage):
    """A pool fails as these files are damaged. The alert and the ping must both get through."""
    for file in files:
        file.write_bytes(DAMAGES[damage](file.read_bytes()))
    lab.telegram.sent.clear()
    lab.pool("⛔")
    assert lab.run_timers(61, "anna-digest --print") or lab.run_timers(75), "she must be alive again"
    assert (lab.heard("⛔ pool: tank is ⛔"), lab.heard("Take the pills")) == (1, 1), lab.telegram.texts
    assert lab.heard("Waiting") or lab.heard("is damaged"), lab.telegram.texts
    assert not list(lab.home.state.glob("crashes/*"))


@pytest.mark.parametrize("damage", DAMAGES)
def test_with_every_file_damaged_at_once_everything_goes_on(lab, damage):
    lab.live()
    assert_promise_after(lab, lab.files(), damage)
    use_the_rest(lab)
    assert lab.heard("was damaged, so I set it aside")


@pytest.mark.parametrize("damage", DAMAGES)
def test_each_file_of_a_lived_in_home_damaged_among_sound_ones(request, lab, damage):
    """A few files from far apart share each try, unless --thorough gives each its own."""
    home = lab.home
    lab.live()
    files = lab.files()
    print(len(files), "files:", *files, sep="\n")
    assert len(files) >= 30
    subprocess.run(["cp", "-a", home.path, home.base / "lived"], check=True)
    tries = len(files) if request.config.option.thorough else 7 + list(DAMAGES).index(damage)
    for damaged in (files[first::tries] for first in range(tries)):
        print(*damaged)  # the last are those that failed
        assert_promise_after(lab, damaged, damage)
        home.close()
        shutil.rmtree(home.path)
        subprocess.run(["cp", "-a", home.base / "lived", home.path], check=True)


LOSSES = {"emptied": lambda file: file.write_bytes(b""), "removed": lambda file: file.unlink()}


def files_that_people_keep(home, place):
    if place == "config":
        return [home.config_file]
    if place == "secrets":
        return sorted(home.secrets.iterdir())
    return [home.record / name for name in home.git("ls-files").splitlines()]


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("place", ["config", "secrets", "record"])
def test_each_file_lost_and_brought_back_costs_no_reminder_and_no_alert(lab, place, loss):
    home, faults = lab.home, []
    home.ok("anna-record", "commit", "checks")
    with Ntfy(home) as ntfy:
        home.write(home.secrets / "ntfy-url", ntfy.address)
        files = files_that_people_keep(home, place)
        assert place != "record" or {"clock", "checks", "memory"} <= {file.parent.name for file in files}
        for number, file in enumerate(files):
            print(file)  # the last is the one that failed
            minute, reminder, alert = 70 + 10 * number, f"Reminder {number}.", f"pump {number} has stopped"
            due = START + timedelta(minutes=minute)
            home.ok("anna-clock", "add", f"{due:%F %R}", "--ping", reminder)
            faults.append(finding("⛔", alert, id=f"pump-{number}", state=f"trouble {number}"))
            write_check(home, "pool", *faults)
            content, mode, before = file.read_bytes(), file.stat().st_mode, len(lab.telegram.texts)
            LOSSES[loss](file)
            pinged = lab.run_timers(minute + 1)
            told = "\n".join(lab.telegram.texts[before:] + ntfy.texts)
            assert not pinged or file.name in told or file.parent.name == "checks", told
            home.write(file, content, mode)
            lab.run_timers(minute + 3)
            assert lab.run_timers(minute + 5), "she must be alive again"
            for texts in lab.telegram.texts, ntfy.texts:
                counts = [sum(words in text for text in texts) for words in (reminder, alert)]
                assert counts == [1, 1], texts


@pytest.mark.parametrize("place", ["state", "record", "path"])
@pytest.mark.parametrize("trouble", ["full", "no inodes", "read-only"])
def test_a_real_disk_that_cannot_be_written(lab, place, trouble):
    home = lab.home
    (home.programs / "df").unlink()
    with SmallDisk(getattr(home, place), "size=8m,nr_inodes=2000") as disk:
        home.launcher = disk.enter
        {"full": disk.fill, "no inodes": disk.use_up_inodes, "read-only": lambda: disk.remount("ro")}[
            trouble
        ]()
        for minutes in 15, 61, 75, 90:
            lab.run_timers(minutes)
        words = "is read-only" if trouble == "read-only" else f"disk: {disk.folder} "
        assert (lab.heard(words), lab.heard("Take the pills")) == (1, 1), lab.telegram.texts
        assert len(lab.telegram.texts) <= 5
        disk.remount("rw")
        disk.empty()
        assert lab.run_timers(105)
        assert lab.heard("Take the pills") == 1 and home.ok("anna-clock", "list") == ""
        assert lab.telegram.texts[-1].startswith("✅")


@pytest.mark.parametrize("left", ["nothing", "an empty mount point", "a link to nothing"])
def test_a_record_that_is_gone(lab, left):
    home = lab.home
    kept = home.record.rename(home.base / "unmounted")
    if left == "an empty mount point":
        home.record.mkdir()
    elif left == "a link to nothing":
        home.record.symlink_to(home.base / "disk/record")
    assert not lab.run_timers(61)
    assert lab.heard("the record is gone") == 1 and not lab.heard("was removed")
    assert "the record is gone" in home.refused("anna-clock", "add", "tomorrow", "Lost?")
    subprocess.run(["rm", "-df", home.record], check=True)
    kept.rename(home.record)
    assert lab.run_timers(75) and lab.heard("Take the pills") == 1


REFUSALS = {
    "blocked": telegram_says(403, "Forbidden: bot was blocked by the user"),
    "no such chat": telegram_says(400, "Bad Request: chat not found"),
    "token revoked": 401,
    "no such bot": 404,
    "every message refused": 400,
    "flood": 429,
    "server error": 502,
    "connection dropped": "drop",
    "a login page": (200, b"<html>Sign in</html>"),
}


@pytest.mark.parametrize("name", REFUSALS)
def test_a_destination_that_refuses(lab, name):
    lab.telegram.outage = REFUSALS[name]
    lab.pool("⛔")
    assert [lab.run_timers(minutes) for minutes in (15, 61, 90)][1:] == [False, False]
    lab.telegram.outage = None
    assert lab.run_timers(105) and lab.heard("Take the pills") == 1, lab.telegram.texts
    assert lab.heard("tank is ⛔") == 1 or lab.heard("was set aside")


def test_a_job_that_keeps_crashing_is_a_fault_until_it_runs(home):
    disk_at(home, 41)
    for folder in "bin", "lib", "hooks":
        shutil.copytree(ROOT / folder, home.base / "anna" / folder)
    digest = home.base / "anna/bin/anna-digest"
    sound = digest.read_text()
    digest.write_text(sound.replace("morning = gather()", "morning = 1 / 0"))
    for _ in range(2):
        assert "ZeroDivisionError" in home.start(digest).communicate()[1]
    assert any(line.startswith("⛔ anna: anna-digest keeps crashing") for line in section(home, "anna"))
    digest.write_text(sound)
    home.ok(digest)
    assert "crash" not in str(section(home, "anna"))


def test_a_system_image_is_full_by_design(home):
    home.executable(home.programs / "df", "echo composefs 9 9 0 100% /; echo /dev/vda 100 96 4 96% /home")
    assert section(home, "disk") == ["OK disk: / is a read-only image", "⛔ disk: /home 96%"]
