"""Anna's days in fast-forward: the real commands and the real `claude`, killed and starved at random.

It plays the timers, and the brain's side of a hand-off; test_day.py has the brain itself.
"""

import random
import re
import shutil
import signal
import subprocess
import time
import tomllib
from collections import Counter, defaultdict
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from resource import RLIMIT_FSIZE, setrlimit
from zoneinfo import ZoneInfo

from support.checks import disk_at
from support.disk import SmallDisk
from support.home import ROOT, wait_for
from support.model import bash, text_of

ZONE = ZoneInfo("Europe/Berlin")
REPEATS = {"repeat-night": "02:30", "repeat-pills": "08:00"}  # one of the changes skips 02:30, one repeats it
LOGIN = "sk-ant-" + "oat01-" + "Zq8wX3" * 12
PASTED = "ghp_" + "Lm4Tz9Qc2V" * 3 + "a1B2c3"
DREAM = "".join(
    f"## {mode}\nI dreamt.\n" for mode in tomllib.loads((ROOT / "lib/wake.toml").read_text())["modes"]
)
KILL_SHARE, LOST_ACK_SHARE = 0.15, 0.1


@dataclass
class Heard:
    destination: str
    text: str
    when: datetime
    certain: bool  # whether Anna could know that it had arrived


def has_needless_repeat(copies):
    return any(copy.certain for copy in copies[:-1])


def at(day, clock):
    """In UTC, where times compare and add as they elapse."""
    return datetime.fromisoformat(f"{day} {clock}").replace(tzinfo=ZONE).astimezone(UTC)


class Month:
    def __init__(self, home, model, telegram, ntfy, seed):
        self.home, self.model, self.telegram, self.ntfy = home, model, telegram, ntfy
        self.dice = random.Random(seed)
        self.trouble, self.calm, self.killed = "", False, False
        self.pings, self.runs, self.chats = {}, [], []
        self.heard, self.last_on_ntfy = [], "all"
        self.arrivals = defaultdict(list)  # Telegram's copies of a message, by its name
        self.folded, self.started = set(), Counter()
        self.elsewhere, self.conflict = home.base / "elsewhere", ""
        model.script = {
            '<channel source="telegram"': [self.bot_turn, "handed over"],
            "STREAM:": [self.evening_turn],
            "Verify first": [bash("anna-checks"), f"How I feel: fine\n\n## Needs action today\n- {PASTED}"],
            "four wake modes": [DREAM],
            "errand-": [self.errand_turn],
        }

    # The model

    def bot_turn(self, request):
        said = " ".join(map(text_of, request["messages"]))
        name = re.findall(r'<channel source="telegram"[^>]*>(\w+-\d+)', said)[-1]
        return (
            bash(f"anna-relay send --id {name} '{name}'") if name.startswith("job") else f"answer to {name}"
        )

    def evening_turn(self, request):
        given = re.search(r"<command-args>(.*)</command-args>", text_of(request["messages"][0]))[1]
        names = re.findall(r"[\w.-]+\.(?:md|jsonl)", given)
        names = [name for name in names if self.calm or self.dice.random() < 0.9]
        self.folded |= set(names)
        return f"FOLDED: {' '.join(names)}"

    def errand_turn(self, request):
        self.started.update(set(re.findall(r'"(errand-\d+)', text_of(request["messages"][0]))))
        return "## Needs action today\n- nothing"

    # Running a command, in today's conditions

    def start(self, name, *args, **options):
        if self.trouble == "writes cut short":
            room = self.dice.choice([0, 100, 1000])
            options["preexec_fn"] = lambda: setrlimit(RLIMIT_FSIZE, (room, room))
        return self.home.start(self.root / "bin" / name, *args, at=self.now, **options)

    def ok(self, name, *args):
        """Run a command that nothing disturbs."""
        return self.home.ok(self.root / "bin" / name, *args, at=self.now)

    @contextmanager
    def full_disk(self):
        home = self.home
        with SmallDisk(home.path, "size=128m") as disk:
            (home.programs / "df").unlink()
            home.launcher = disk.enter
            disk.fill()
            yield
            disk.empty()
            home.launcher = []
            disk_at(home, 41)
            subprocess.run(["cp", "-a", disk.seen, home.base / "freed"], check=True)
        shutil.rmtree(home.path)
        (home.base / "freed").rename(home.path)

    def step(self, *command, seconds=0.4, stdin="", cwd=None):
        """Run a command, unless it is killed within these seconds. Returns whether it ended well."""
        self.killed = killed = not self.calm and self.dice.random() < KILL_SHARE
        lost = not self.calm and self.dice.random() < LOST_ACK_SHARE
        self.telegram.faults["sendMessage"] = ["lose-ack"] if lost else []
        child = self.start(*command, cwd=cwd)
        if killed:
            time.sleep(self.dice.uniform(0, seconds))
            self.home.close()
        out, err = child.communicate(stdin, timeout=180)
        assert "Traceback" not in err, err
        assert PASTED not in out + err or command[0] == "anna-launch"
        wait_for(lambda: not self.home.processes(), seconds=240)
        self.collect(certain=not killed and not lost)
        assert not (self.calm and child.returncode), (command, err)
        return child.returncode == 0 and not killed and not lost

    def round(self):
        """A run of the watch. After a power cut, its timer starts another in a minute."""
        command = ["anna-watch", "--due"] if self.root == ROOT else ["anna-watch"]
        self.step(*command, seconds=1)
        while self.killed:
            self.now += timedelta(minutes=1)
            self.step(*command, seconds=1)

    def name_of(self, text):
        name = re.match(r"(ping|answer to chat|result of job|⚠ The run)[- ]#?\w+|repeat-\w+|", text)[0]
        if name in REPEATS:
            late = re.search(r"was due (\S+)", text)
            name += f" {late[1] if late else self.now.astimezone(ZONE).date()}"
        return name or text

    def collect(self, certain):
        for text in self.telegram.texts:
            self.heard.append(Heard("telegram", text, self.now, certain))
            is_bundle = re.match(r"\d+ reminders came due", text)
            for part in text.split("\n- ")[1:] if is_bundle else [text]:
                self.arrivals[self.name_of(part)].append(self.heard[-1])
        for message in self.ntfy.since(self.last_on_ntfy) if self.trouble != "ntfy down" else []:
            self.heard.append(Heard("ntfy", message["message"], self.now, certain))
            self.last_on_ntfy = message["id"]
        self.telegram.sent.clear()
        self.model.requests.clear()

    def copies(self, destination, pattern):
        found = (one for one in self.heard if re.search(pattern, one.text, re.M))
        return [one for one in found if one.destination == destination]

    # What happens in a day

    def remind(self):
        name, hours = f"ping-{int(self.now.timestamp())}", self.dice.randint(1, 70)
        text = f"{name} 100% $(reboot)\n-token {PASTED}"
        if self.step("anna-clock", "add", f"+{hours}h", "--ping", text) or name in self.clock():
            self.pings[name] = self.now + timedelta(hours=hours)

    def schedule_run(self):
        name = f"errand-{int(self.now.timestamp())}"
        self.step("anna-clock", "add", f"+{self.dice.randint(1, 9)}h", "--run", name)
        self.runs += re.findall(rf"#(\w+) .* run {name}", self.clock())

    def clock(self):
        return self.ok("anna-clock", "list")

    def tick(self):
        ticks = [self.step("anna-clock", "tick") for _ in range(2)]
        if not all(ticks) or self.trouble in ("telegram down", "writes cut short"):
            return
        soon = self.now - timedelta(minutes=1)
        missed = [name for name, due in self.pings.items() if due < soon and name not in self.arrivals]
        assert not missed, missed
        for name, clock in REPEATS.items():
            last = max(due for day in self.days if (due := at(day, clock)) < soon or day == self.days[0])
            came = [one.when for key in self.arrivals if key.startswith(name) for one in self.arrivals[key]]
            assert last > soon or max(came) >= last, (name, last)

    def chat(self):
        if not self.calm:
            self.chats.append(f"{self.dice.choice(['chat', 'job'])}-{len(self.chats)}")
            print(self.chats[-1])
            self.telegram.receive(f"{self.chats[-1]} my key is {PASTED}", date=int(self.now.timestamp()))
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        daemons = [self.start("anna-tg-direct", **quiet), self.start("anna-relay", "bridge", **quiet)]
        self.telegram.faults["sendMessage"] = []
        if killed := not self.calm and (self.trouble or self.dice.random() < 2 * KILL_SHARE):
            time.sleep(self.dice.uniform(0, 2))
            self.home.close()
        else:
            queues = [self.home.state / name for name in ("telegram-ops/waiting", "relay/out", "outbox")]
            wait_for(lambda: not self.telegram.updates and not [f for q in queues for f in q.glob("*.json")])
        for daemon in daemons:
            daemon.send_signal(signal.SIGTERM)
            daemon.communicate()
        wait_for(lambda: not self.home.processes(), seconds=240)
        self.collect(certain=not killed)

    def brain(self):
        taken = self.home.run(self.root / "bin/anna-relay", "take", at=self.now)
        assert taken.returncode == 0 or self.trouble == "disk full", taken.stderr
        for name in re.findall(r"\[relay (job-\d+)", taken.stdout):
            self.step("anna-relay", "answer", name, f"result of {name}")

    def session(self):
        self.step("anna-launch", stdin=f"Remember {PASTED}", seconds=2, cwd=self.home.programs)

    def unlock_remote(self):
        """The remote is a folder here, so a fault that stops a push can stop its far end too, mid-lock."""
        for lock in (self.home.base / "remote").rglob("*.lock"):
            lock.unlink()

    def advance_conflict(self):
        """Another clone edits the clock; the user merges, leaves the markers a day, and mends them."""
        git, record = self.home.git, self.home.record
        if self.conflict == "pushed":
            self.ok("anna-record", "commit", "--no-push", ".")
            with suppress(AssertionError):
                git("pull", "--no-rebase", "--no-edit")
            self.conflict = "merging"
        elif self.conflict == "merging":
            for file in record.glob("clock/*.md"):
                file.write_text(re.sub(r"(?m)^[<=>]{7}.*\n", "", file.read_text()))
            for lock in record.glob(".git/**/*.lock"):  # as git tells its user to, after a power cut
                lock.unlink()
            git("add", "clock")
            git("commit", "--allow-empty", "-m", "Merge")
            self.conflict = ""
        elif self.trouble == "conflict":
            git("pull", "--ff-only", cwd=self.elsewhere)
            day = self.now.astimezone(ZONE).date()
            with (self.elsewhere / f"clock/{day:%Y-%m}.md").open("a") as file:
                file.write(f"- [ ] {day} --:-- note #{day:%m%d} Buy milk (added {day} by hand)\n")
            git("add", "clock", cwd=self.elsewhere)
            git("commit", "-m", "A note", cwd=self.elsewhere)
            git("push", cwd=self.elsewhere)
            self.conflict = "pushed"

    def agenda(self, afternoon):
        events = [self.tick, self.tick, self.chat]
        if not self.calm:
            errand = self.dice.choice([self.schedule_run, self.session, self.brain])
            events += [self.remind, self.remind, errand]
        self.dice.shuffle(events)
        free = [*range(8 * 60 + 5, 12 * 60, 10), *range(18 * 60 + 5, 23 * 60, 10)]
        clocks = [f"{minute // 60:02}:{minute % 60:02}" for minute in self.dice.sample(free, len(events))]
        agenda = {
            "01:00": lambda: self.step("anna-evening", seconds=2),
            "03:35": self.tick,
            "04:00": lambda: self.step("anna-run", "/anna-morning", "morning", seconds=3),
            "07:19": self.tick,
            "07:20": self.round,
            **dict(zip(clocks, events, strict=True)),
            "23:20": self.brain,
            "23:30": self.tick,
        }
        if self.root == ROOT:
            agenda["07:30"] = lambda: self.step("anna-digest")
        if afternoon:
            agenda["12:00"] = afternoon
        return sorted(agenda.items())

    @contextmanager
    def todays_trouble(self):
        self.telegram.outage = self.dice.choice([502, "drop"]) if self.trouble == "telegram down" else None
        self.model.outage = self.dice.choice([401, 429]) if self.trouble == "model down" else None
        if self.trouble == "disk full":
            with self.full_disk():
                yield
        elif self.trouble == "ntfy down":
            self.ntfy.stop()
            yield
            self.ntfy.start()
        elif self.trouble == "paused":
            started = self.started.copy()
            self.ok("anna-pause", "23:55")
            yield
            assert self.started == started
        else:
            yield

    def live(self, day, afternoon=None):
        """`afternoon` is called at noon, and may move the time on as far as 18:00."""
        self.now = at(day, "00:10")
        self.unlock_remote()
        self.advance_conflict()
        with self.todays_trouble():
            for clock, event in self.agenda(afternoon):
                self.now = max(self.now, at(day, clock))
                print(day, clock, self.trouble, event.__name__)  # shown when the test fails
                event()

    def upgrade_to(self, release):
        """There a fault is told and acknowledged, which is never to be told again."""
        self.root = release
        self.ok("anna-install")
        self.home.executable(self.home.record / "checks/printer", "echo ⛔ the printer is out of paper")
        self.ok("anna-watch")
        self.ok("anna-watch", "ack", "printer")
        self.collect(certain=False)

    def upgrade(self):
        self.root = ROOT
        self.ok("anna-install")
        self.home.configure(notify={"ntfy_url": self.ntfy.address})
        self.home.write(self.home.config_file.with_name("gate.toml"), 'approve = "destroy"')

    def begin(self, days, released):
        home, self.days, self.now, self.root = self.home, days, at(days[0], "00:01"), released
        disk_at(home, 41)
        home.configure(anna={"user": "Sam", "timezone": ZONE.key}, relay={"enabled": True})
        home.configure(bot={"allow_from": [4242]})
        home.write(home.secrets / "claude-oauth", LOGIN)
        self.ok("anna-install")
        self.ok("anna-watch", "mute", "relay", "+40d")  # it would miss the brain, which is only played
        home.executable(home.record / "checks/chatty", f"echo ⚠ chatty: saw $(cat {home.secrets}/pasted)")
        home.write(home.secrets / "pasted", PASTED)
        home.git("init", "--bare", "--initial-branch=main", home.base / "remote")
        home.git("remote", "add", "origin", home.base / "remote")
        for name, clock in REPEATS.items():
            self.ok("anna-clock", "add", f"{days[0]} {clock}", "--ping", "--every", "day", name)
        home.git("clone", home.base / "remote", self.elsewhere)
