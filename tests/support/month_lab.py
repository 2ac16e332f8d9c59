"""The afternoons of test_month.py: a machine that fails and recovers, and a user who answers."""

import json
from dataclasses import dataclass
from datetime import datetime, timedelta

from support.checks import write_check
from support.gate import DESTROY, ENGINE, block
from support.home import wait_for
from support.machine import StandIn
from support.sshd import HOST, Sshd
from support.telegram import buttons_of
from support.watch import Sites, fault, well

ROUND, MINUTE = timedelta(minutes=15), timedelta(minutes=1)
SITES = "wiki", "photos", "music", "books"
ODD_DATE = {"ts": "Mon Jan 4 07:55:01 UTC 2027", "text": "rebooted"}
FILLS_A_DAY = 4  # percent


@dataclass
class Fault:
    words: str  # a pattern for its line
    began: datetime
    ends: bool  # with an all-clear of its own


class Lab:
    def __init__(self, month, machine):
        self.month, self.home, self.telegram = month, month.home, month.telegram
        self.faults, self.approved, self.tapped, self.unheard = [], [], [], []
        self.sites = Sites()
        self.used, self.is_filling = 30, True
        self.box = StandIn(machine)
        self.box.serve()
        self.set_failed_units("")
        self.link = Sshd(self.home, machine, remote=False)

    def __enter__(self):
        self.link.start()
        self.sites.__enter__()
        return self

    def __exit__(self, *_):
        self.link.stop()
        self.sites.__exit__()

    def add_checks(self):
        self.upgraded = self.month.now + timedelta(days=5)  # by when the last release's messages have left
        self.set_disk(self.used)
        self.month.ok("anna-add-check", "machine", "nas", "--ssh", HOST)
        self.set_proxy(is_up=True)
        for site in SITES:
            self.month.ok("anna-add-check", "url", site, f"{self.sites.url}/{site}", "--needs", "proxy")

    def set_proxy(self, is_up):
        """Its odd date must cost no alert all month."""
        line = (
            well("traefik", changes=[ODD_DATE], host="dock")
            if is_up
            else fault("traefik", "stopped", host="dock")
        )
        write_check(self.home, "proxy", line)
        self.sites.status = 200 if is_up else 502

    def set_disk(self, percent):
        self.used = percent
        self.box.mount("/", percent, source="/dev/vda")

    def fill_a_little(self):
        if self.is_filling:
            self.set_disk(self.used + FILLS_A_DAY)

    def set_failed_units(self, row):
        self.box.write("/failed", row)
        self.box.answers("systemctl", list_units="cat /failed", restart=": >/failed")

    def rounds(self, count, apart=ROUND):
        for _ in range(count):
            self.month.now += apart
            self.month.step("anna-clock", "tick")
            self.month.round()

    def expect(self, words, rounds=1, apart=ROUND, ends=True):
        """A fault begins now."""
        self.faults.append(Fault(words, self.month.now, ends))
        self.rounds(rounds, apart)
        self.month.tick()

    def press(self, verb, words, times=1):
        """Press the button that starts with this verb, under the newest message that has these words."""

        def messages():
            offering = [
                one for one in self.telegram.shown if any(label.startswith(verb) for label in buttons_of(one))
            ]
            return [one for one in offering if words in one["text"]]

        for _ in range(30):
            if not messages():
                self.rounds(1)
        shown = messages()[-1]
        label = next(label for label in buttons_of(shown) if label.startswith(verb))
        self.telegram.faults["sendMessage"] = []
        bot = self.month.start("anna-tg-direct")
        as_shown = dict(shown)
        presses = {self.telegram.press(label, as_shown) for _ in range(times)}
        wait_for(lambda: presses <= {sent.get("callback_query_id") for _, sent in self.telegram.calls})
        wait_for(lambda: not self.telegram.updates and shown["text"] != as_shown["text"])
        bot.terminate()
        bot.communicate()
        wait_for(lambda: not self.home.processes(), seconds=240)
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

    def unit_is_fixed(self):
        """The offer is tapped twice. Every other failed unit gets an offer too, which nobody takes."""
        unit = f"app{len(self.faults)}.service"
        self.set_failed_units(f"{unit} loaded failed failed An app")
        self.month.calm = True
        self.expect(f"{unit} on {HOST} has failed", ends=False)
        self.press("Fix", unit, times=2)
        self.month.calm = False
        self.tapped.append(unit)
        self.rounds(1)

    def machine_goes_dark(self):
        self.link.stop()
        self.expect(f"{HOST} does not answer", rounds=4, apart=MINUTE)
        self.rounds(2)
        self.link.start()
        self.rounds(1)

    def proxy_stops(self):
        """First one site has a blip. Nothing is killed during it, which would make it last."""
        self.rounds(1)
        self.month.calm, self.sites.statuses = True, {"wiki": 503}
        self.rounds(1, MINUTE)
        self.month.calm, self.sites.statuses = False, {}
        self.unheard.append("answers? 503")
        self.rounds(1, MINUTE)
        self.set_proxy(is_up=False)
        self.expect("traefik is stopped", rounds=3, apart=MINUTE)
        self.set_proxy(is_up=True)
        self.rounds(2, MINUTE)

    def maintenance(self):
        """The machine is worked on within a window, while an alert about something else still comes."""
        self.month.ok("anna-watch", "mute", "nas", "90min", "--from", "+10min")
        self.set_failed_units("upgrade.service loaded failed failed An upgrade")
        self.unheard.append(r"upgrade\.service")
        for text in "the door is open", "the door was forced":
            self.month.ok("anna-alert", "raise", "shed", text)
        self.faults.append(Fault("the door is open", self.month.now, ends=False))
        self.expect("the door was forced", rounds=2)
        self.month.ok("anna-alert", "clear", "shed")
        self.set_failed_units("")
        self.rounds(5)

    def mount_vanishes(self):
        self.box.mount("/srv", 50, source="/dev/vdb")
        self.rounds(1)
        self.box.unmount("/srv")
        self.expect(f"/srv on {HOST} is gone", ends=False)
        self.press("Expected", "/srv")
        self.rounds(1)

    def pool_worsens(self):
        write_check(self.home, "pool", fault("tank", "full"))
        self.expect("tank is full", ends=False)
        self.press("Ack", "tank is full")
        write_check(self.home, "pool", fault("tank", "corrupt"))
        self.expect("tank is corrupt")
        write_check(self.home, "pool", well("tank"))
        self.rounds(1)

    def heartbeat_stops(self):
        name = f"dump{len(self.faults)}"
        self.month.ok("anna-alert", "beat", name, "--within", "30min")
        self.rounds(2)
        self.expect(rf"inbound: .*\b{name}\b", rounds=2)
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
        wait_for(lambda: not self.home.processes(), seconds=240)
        self.telegram.sent.clear()
        month.tick()
        self.rounds(1)
