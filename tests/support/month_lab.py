"""The afternoons of test_month.py: a machine that fails and recovers, and a user who answers."""

import json
from dataclasses import dataclass
from datetime import datetime, timedelta

from support.gate import DESTROY, ENGINE, block
from support.home import wait_for
from support.machine import StandIn
from support.sshd import HOST, Sshd
from support.telegram import buttons_of

ROUND = timedelta(minutes=15)
FILLS_A_DAY = 4  # percent


@dataclass
class Fault:
    words: str  # a pattern for its line
    began: datetime


class Lab:
    def __init__(self, month, machine):
        self.month, self.home, self.telegram = month, month.home, month.telegram
        self.faults, self.approved = [], []
        self.used, self.is_filling = 30, True
        self.box = StandIn(machine)
        self.box.serve()
        self.set_failed_units("")
        self.link = Sshd(self.home, machine, remote=False)

    def __enter__(self):
        self.link.start()
        return self

    def __exit__(self, *_):
        self.link.stop()

    def add_check(self):
        self.set_disk(self.used)
        self.month.ok("anna-add-check", "machine", "nas", "--ssh", HOST)

    def set_disk(self, percent):
        self.used = percent
        self.box.mount("/", percent, source="/dev/vda")

    def fill_a_little(self):
        if self.is_filling:
            self.set_disk(self.used + FILLS_A_DAY)

    def set_failed_units(self, row):
        self.box.answers("systemctl", list_units=f"echo {row}")

    def rounds(self, count):
        for _ in range(count):
            self.month.now += ROUND
            self.month.step("anna-clock", "tick")
            self.month.round()

    def expect(self, words, rounds=1):
        """A fault begins now."""
        self.faults.append(Fault(words, self.month.now))
        self.rounds(rounds)
        self.month.tick()

    def press(self, verb, words, times=1):
        """Press the button that starts with this verb, under the newest message that has these words."""
        while not self.month.copies("telegram", words):
            self.month.tick()
        shown = self.telegram.showing(words)
        label = next(label for label in buttons_of(shown) if label.startswith(verb))
        self.telegram.faults["sendMessage"] = []
        bot = self.month.start("anna-tg-direct")
        as_shown = dict(shown)
        presses = {self.telegram.press(label, as_shown) for _ in range(times)}
        wait_for(lambda: presses <= {sent.get("callback_query_id") for _, sent in self.telegram.calls})
        wait_for(lambda: not self.telegram.updates and shown["text"] != as_shown["text"])
        bot.terminate()
        bot.communicate()
        wait_for(lambda: not self.home.processes())
        self.month.collect(certain=False)

    # The afternoons

    def unit_fails(self):
        unit = f"app{len(self.faults)}.service"
        self.set_failed_units(f"{unit} loaded failed failed An app")
        self.expect(f"{unit} on {HOST} has failed")
        if self.month.trouble != "telegram down":
            self.press("Ack", unit)
        self.set_failed_units("")
        self.rounds(1)

    def machine_goes_dark(self):
        self.link.stop()
        self.expect(f"I cannot see nas on {HOST}", rounds=6)
        self.link.start()
        self.rounds(1)

    def heartbeat_stops(self):
        name = f"dump{len(self.faults)}"
        self.month.ok("anna-alert", "beat", name, "--within", "1h")
        self.month.now += timedelta(hours=1)
        self.expect(rf"inbound: .*\b{name}\b")
        self.month.ok("anna-alert", "beat", name, "--within", "1h")
        self.rounds(1)
        self.month.ok("anna-alert", "clear", name)

    def disk_fills(self):
        self.is_filling = False
        self.set_disk(97)
        self.expect(f"/ on {HOST} is 97% full")
        self.set_disk(30)
        self.rounds(1)

    def nag(self):
        month, name = self.month, f"nag-{self.month.now:%m%d}"
        month.ok("anna-clock", "add", "+10min", "--ping", "--nag", "30min", name)
        while not month.copies("telegram", rf"^{name} \(again\)"):
            month.now += ROUND
            month.tick()
        self.press("Done", name)
        before = month.copies("telegram", f"^{name}")
        month.now += timedelta(hours=1)
        month.tick()
        assert month.copies("telegram", f"^{name}") == before and name not in month.clock()

    def approve(self):
        """Approve is pressed twice, and the call is then tried twice at once."""
        home, now, call = self.home, self.month.now, f"{DESTROY}{len(self.approved)}"
        payload = {"session_id": "brain", "cwd": str(home.path), "tool_name": "Bash"}
        payload["tool_input"] = {"command": call}
        verdict = {"agent_type": ENGINE, "agent_id": "a1", "last_assistant_message": block(action=call)}
        home.hook("anna-gate-verdict", at=now, session_id="brain", hook_event_name="SubagentStop", **verdict)
        assert "own approval" in str(home.hook("anna-gate-hook", at=now, **payload))
        wait_for(lambda: not home.processes())
        self.month.collect(certain=True)
        self.press("Approve", call, times=2)
        self.approved.append(call)
        self.month.now += timedelta(minutes=5)
        home.write(home.base / "call.json", json.dumps(payload))
        with (home.base / "call.json").open() as one, (home.base / "call.json").open() as other:
            tries = [home.start("anna-gate-hook", at=self.month.now, stdin=file) for file in (one, other)]
        assert sorted("deny" in child.communicate()[0] for child in tries) == [False, True]

    def clock_jumps(self):
        """What comes while the date is wrong is no delivery: each reminder must come again at its time."""
        month = self.month
        month.calm = True
        month.tick()
        month.calm = False
        wrong = month.now + timedelta(days=400)
        for command in "anna-clock tick", "anna-watch":
            self.home.ok(*command.split(), at=wrong)
        wait_for(lambda: not self.home.processes())
        self.telegram.sent.clear()
        month.tick()
        self.rounds(1)
