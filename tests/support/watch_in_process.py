"""Plays random labs against anna-follow's own code, with the time, the disk and the other programs in memory.

usage: python3 watch_in_process.py FIRST_SEED COUNT [OLD NEW]

With OLD and NEW, that text of the script is changed first. It stops at the first history that goes wrong.
"""

import json
import sys
from argparse import Namespace
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType, SimpleNamespace

sys.path[0] = str(Path(__file__).parents[1])
from support.random_lab import EVERY_MIN, REPEAT_MIN, Player

SCRIPT = Path(__file__).parents[2] / "lib/exec/anna-follow"
START = 1_793_873_400


def load(old="", new=""):
    source = SCRIPT.read_text()
    if old:
        assert source.count(old) == 1, f"the script no longer holds this once: {old}"
    module = sys.modules["follow"] = ModuleType("follow")
    module.__file__ = str(SCRIPT)
    exec(compile(source.replace(old, new), SCRIPT, "exec"), vars(module))
    return module


class Anna:
    def __init__(self, follow, world):
        self.follow, self.world, self.lab = follow, world, follow.Lab()
        self.checks = {check.name: check for check in world.checks}
        self.standing, self.events, self.reports, self.sent = {}, {}, 0, []
        self.now, self.idle_until, self.running, self.asked = START, 0, set(), []
        often_off = [check.name for check in world.checks if check.often_off]
        follow.cfg.CFG["watch"] |= {"every_min": EVERY_MIN, "repeat_min": REPEAT_MIN, "often_off": often_off}
        follow.cfg.sibling, follow.cfg.can_reach_user = self.run_sibling, lambda: True
        follow.cfg.process_start = str
        follow.time = SimpleNamespace(time=lambda: self.now, monotonic=lambda: self.now)
        follow.Store = follow.Lookout = lambda: self
        follow.read_plan, follow.queue, follow.read_background = self.plan, self.queue, follow.Background
        follow.read_stamps = lambda: {str(follow.INBOUND): self.reports}
        follow.waiting_at, follow.inbound_names, follow.follow_up = lambda keys: {}, list, list

    # In place of the disk

    @contextmanager
    def open(self, publish=True, is_answer=False):
        self.follow.keep_time(self.lab, self.now)
        yield self.lab
        self.follow.forget_old(self.lab, self.now)
        self.follow.apply_mutes(self.lab, self.now)

    def restart(self):
        mutes, self.lab = self.lab.mutes, self.follow.parse_lab(json.loads(self.follow.lab_json(self.lab)))
        self.lab.mutes = mutes

    # In place of anna-checks, anna-alert and anna-notify

    def plan(self):
        plan = {"inbound": {"kind": "built-in", "host": "", "needs": [], "every": EVERY_MIN * 60}}
        for check in self.world.checks:
            plan[check.name] = {
                "kind": check.kind,
                "host": check.name if check.kind == "machine" else "",
                "needs": [need.name for need in check.needs],
                "every": 60 if check.kind == "url" else EVERY_MIN * 60,
            }
        return {
            name: one | {"name": name, "args": [], "glance": bool(one["host"])} for name, one in plan.items()
        }

    def start(self, looks, glances=()):
        for name in looks:
            found = self.inbound() if name == "inbound" else self.world.findings(self.checks[name])
            self.asked.append(self.follow.Result(name, False, self.now, {"findings": found}))
        for name in glances:
            look = {"answers": not self.world.is_cut_off(self.checks[name])}
            self.asked.append(self.follow.Result(name, True, self.now, look))
        self.running = {(result.section, result.is_glance) for result in self.asked}

    def gather(self, patience):
        self.now += 1
        results, self.asked, self.running = self.asked, [], set()
        return results

    def busy(self):
        return {name for name, is_glance in self.running if not is_glance}

    def stop(self):
        pass

    def inbound(self):
        return [
            {"id": name, "events": self.events.get(name, [])}
            | (
                {"mark": "⛔", "text": text}
                if (text := self.standing.get(name))
                else {"mark": "OK", "text": "over"}
            )
            for name in {*self.standing, *self.events}
        ]

    def run_sibling(self, *_, stdin=""):
        """`anna-alert taken`, or a program that does not bear on the news."""
        left = {
            name: [one for one in events if one["key"] not in stdin] for name, events in self.events.items()
        }
        self.events = {name: events for name, events in left.items() if events}

    def queue(self, message):
        self.sent.append((message.text, {button["label"]: button for button in message.actions}))
        return True

    # What the player does

    def set_time(self, minute):
        self.now = START + 60 * minute

    def run(self):
        self.sent = []
        if self.now >= self.idle_until or self.lab.stamps != self.follow.read_stamps():
            self.follow.Run(by_hand=False).watch()
            self.idle_until = self.follow.next_run(self.lab, self.now)
        return self.sent

    def report(self, name, text):
        self.standing[name], self.reports = f"{name}: {text}", self.reports + 1
        event = {"key": text, "ts": self.follow.stamp(self.now), "text": self.standing[name], "urgent": False}
        self.events.setdefault(name, []).append(event)

    def clear(self, name):
        self.standing.pop(name, None)
        self.reports += 1

    def answer(self, verb, name, ref="", start=None, until=0):
        start, until = self.follow.stamp(start) if start else "", self.follow.stamp(until)
        done, _ = self.follow.answer(
            Namespace(verb=verb, name=name, word=until, ref=ref, start=start, every="")
        )
        self.idle_until = self.follow.next_run(self.lab, self.now)
        return done

    def press(self, button):
        return self.answer(*button["act"][:2], button["ref"], until=self.now + 7200)

    def mute(self, name, start, end):
        self.answer("mute", name, start=start and START + 60 * start, until=START + 60 * end)

    def expects(self, thing):
        return thing.name in self.lab.sections[thing.check.name].expected


def main(first, count, *change):
    follow = load(*change)
    for seed in range(int(first), int(first) + int(count)):
        player = Player(seed)
        try:
            player.play(Anna(follow, player.world))
        except Exception as error:
            print(*player.log, sep="\n")
            for check in player.world.checks:
                print(
                    check.name,
                    check.kind,
                    [one.name for one in check.needs],
                    [one.name for one in check.things],
                )
            sys.exit(f"seed {seed}, minute {player.oracle.minute}: {type(error).__name__}: {error}")


if __name__ == "__main__":
    main(*sys.argv[1:])
