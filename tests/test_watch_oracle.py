"""Random labs are played against an oracle that knows only their true history. See support/random_lab.py."""

import json
from datetime import timedelta

import pytest

from support.home import ROOT
from support.random_lab import EVERY_MIN, REPEAT_MIN, Player
from support.watch import START, Watch

PLAY = ROOT / "tests/support/watch_in_process.py"
# For each rule, a change to anna-follow that breaks it, and what the oracle must then say.
BREAKAGES = {
    "every trouble is named": (
        "return fault.thing, fault.state",
        'return fault.thing, ""',
        "not named in time",
    ),
    "an answer covers what it answered": (
        "faults = answered_by(lab, ref)\n    else:",
        "faults = lab.faults()\n    else:",
        "not repeated|not named in time",
    ),
    "what is gone is a fault": ("if one.lasting and", "if False and", "gone is not named in time"),
    "an event is kept": ("del fault.reports[1:-REPORTS_MAX]", "del fault.reports[:-1]", "is lost"),
    "one bad element costs only itself": (
        "with suppress(*cfg.WRONG_SHAPE):  # anna-checks reports a date",
        "with suppress():  #",
        "ValueError",
    ),
    "down is not unknown": (
        "    follow_renames(lab, name, own)",
        "    for one in own: one.mark, one.unverified = "
        "('⚠', True) if one.state in DEAD else (one.mark, one.unverified)",
        "silent is not named in time",
    ),
}


def test_a_few_histories(home):
    home.ok("python3", PLAY, 5000, 40)


@pytest.mark.slow
@pytest.mark.parametrize("first", range(0, 2000, 500))
def test_two_thousand_histories(home, first):
    home.ok("python3", PLAY, first, 500, seconds=900)


@pytest.mark.slow
@pytest.mark.parametrize("rule", BREAKAGES)
def test_the_oracle_notices_when_a_rule_is_broken(home, rule):
    old, new, complaints = BREAKAGES[rule]
    result = home.run("python3", PLAY, 0, 500, old, new)
    assert any(complaint in result.stderr for complaint in complaints.split("|")), result.stderr


class RealScripts:
    """Each check is a user's own, which prints a file."""

    def __init__(self, watch, world):
        self.watch, self.home, self.world = watch, watch.home, world
        often_off = [check.name for check in world.checks if check.often_off]
        self.home.configure(watch={"every_min": EVERY_MIN, "repeat_min": REPEAT_MIN, "often_off": often_off})
        for check in world.checks:
            needs, every = [need.name for need in check.needs], "1min" if check.kind == "url" else ""
            watch.check(check.name, needs=needs, every=every, then=f"cat {self.home.base / check.name}")

    def set_time(self, minute):
        self.home.now = START + timedelta(minutes=minute)

    def run(self):
        for check in self.world.checks:
            lines = "".join(f"{json.dumps(finding)}\n" for finding in self.world.findings(check))
            self.home.write(self.home.base / check.name, lines)
        sent = self.watch.telegram.sent
        sent.clear()
        self.home.ok("anna-watch", "--due")
        return [(one["text"], self.watch.buttons(one) if "reply_markup" in one else {}) for one in sent]

    def restart(self):
        """Each run is a process of its own."""

    def report(self, name, text):
        self.home.ok("anna-alert", "raise", name, text)

    def clear(self, name):
        self.home.ok("anna-alert", "clear", name)

    def press(self, button):
        return self.watch.act(button)["done"]

    def mute(self, name, start, end):
        start, end = (minute and f"{START + timedelta(minutes=minute):%F %H:%M}" for minute in (start, end))
        self.home.ok("anna-watch", "mute", name, end, *(["--from", start] if start else []))

    def expects(self, thing):
        return thing.name in self.watch.picture()["expected"].get(thing.check.name, {})


@pytest.mark.slow
@pytest.mark.parametrize("seed", [53, 751, 917])
def test_some_histories_through_the_real_scripts(home, telegram, seed):
    player = Player(seed, minutes=35)
    player.oracle.knows_kinds = False
    try:
        player.play(RealScripts(Watch(home, telegram), player.world))
    finally:
        print(*player.log, sep="\n")
    assert len(player.alerts) >= 2
