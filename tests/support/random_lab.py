"""Random labs, and an oracle that judges the watch's messages by a lab's true history alone.

It knows nothing of how the watch works. `anna` is whatever runs the watch and takes the user's answers.
"""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from itertools import product
from random import Random

EVERY_MIN, REPEAT_MIN = 5, 30
DOWN_MIN, GATHER_MIN = 3, 15  # what the manual promises
NAMES = ["".join(letters) for letters in product("bdgkmpt", "aeiou", ["lix", "nor", "zun"])]
TROUBLES = [
    f"{'un' * twice}{word}ed" for twice in range(3) for word in ("crack", "jamm", "warp", "frost", "melt")
]
SILENT, REFUSING, GONE = "silent", "refusing", "gone"
ODD_CHANGE = {"ts": "Mon Jan 4 07:55:01 UTC 2027", "text": "package libc 1 → 2"}


@dataclass(eq=False)
class Thing:
    name: str
    check: "Check"
    lasting: bool = False
    troubles: set = field(default_factory=set)
    is_there: bool = True
    was_seen: bool = False
    is_retired: bool = False
    episodes: int = 0


@dataclass(eq=False)
class Check:
    name: str
    kind: str  # machine, url, or empty for a user's own
    needs: list
    things: list = field(default_factory=list)
    is_off: bool = False
    is_blind: bool = False
    often_off: bool = False
    has_odd_date: bool = False

    def above(self):
        return {higher for need in self.needs for higher in (need, *need.above())}


class World:
    """What is really so. A machine's first thing is the machine itself."""

    def __init__(self, dice):
        self.dice, self.checks = dice, []
        names = iter(dice.sample(NAMES, len(NAMES)))
        for kind in (
            ["machine"] * dice.randint(1, 2) + [""] * dice.randint(0, 1) + ["url"] * dice.randint(0, 5)
        ):
            needs = dice.sample(self.checks[:3], min(len(self.checks), dice.randint(0, 1)))
            check = Check(next(names), kind, needs, has_odd_date=dice.random() < 0.2)
            check.often_off = kind == "machine" and dice.random() < 0.15
            if kind:
                check.things.append(Thing(check.name, check))
            if kind != "url":
                count = dice.randint(1, 4)
                check.things += [Thing(next(names), check, dice.random() < 0.6) for _ in range(count)]
            self.checks.append(check)
        self.things = [thing for check in self.checks for thing in check.things]
        self.senders = [next(names), next(names)]
        self.texts = (f"{next(names)}{suffix}" for suffix in "abcdefghijklmnopqrstuvwxyz" * 2)
        self.blips = {}

    def is_cut_off(self, check):
        return any(one.is_off for one in (check, *check.above()))

    def is_visible(self, thing):
        check = thing.check
        if check.kind == "url" or (thing.name == check.name and self.is_cut_off(check)):
            return not (check.often_off and self.is_cut_off(check))
        return not check.is_blind and not (check.kind == "machine" and self.is_cut_off(check))

    def troubles(self, thing):
        check = thing.check
        if thing.name == check.name and self.is_cut_off(check):
            return {SILENT if check.kind == "machine" else REFUSING}
        if not thing.is_there:
            return {GONE} if thing.lasting and thing.was_seen and not thing.is_retired else set()
        return set(thing.troubles)

    def findings(self, check):
        """What its check prints now."""
        if check.kind == "machine" and self.is_cut_off(check):
            text = f"{check.name} is {SILENT}"
            return [
                {"mark": "⛔", "text": text, "id": check.name, "state": "unreachable", "host": check.name}
            ]
        if check.is_blind:
            return [{"mark": "⚠", "text": "the check failed", "unverified": True}]
        found = []
        for thing in (thing for thing in check.things if thing.is_there):
            thing.was_seen, thing.is_retired = True, False
            facts = {"id": thing.name, "lasting": thing.lasting}
            if check.kind == "machine":
                facts |= {"host": check.name, "changes": [ODD_CHANGE] if check.has_odd_date else []}
            well = [{"mark": "OK", "text": f"{thing.name} is well"}]
            bad = [
                {"mark": "⛔", "text": f"{thing.name} is {trouble}", "state": trouble}
                for trouble in sorted(self.troubles(thing))
            ]
            found += [facts | one for one in bad or well]
        return found or [{"mark": "OK", "text": "there is nothing", "id": "nothing"}]

    def change(self):
        dice, thing = self.dice, self.dice.choice(self.things)
        check, roll = thing.check, self.dice.random()
        sick = [one for one in self.things if one.troubles]
        if roll < 0.3 and sick:
            self.change_trouble(dice.choice(sick))
        elif roll < 0.4 and any(one.is_off or one.is_blind for one in self.checks):
            for one in self.checks:
                one.is_off = one.is_blind = False
        elif check.kind == "machine" and thing.name == check.name:
            check.is_off = not check.is_off
        elif roll < 0.5 and check.kind != "url":
            check.is_blind = True
        elif roll < 0.65 and check.kind != "url":
            thing.is_there = not thing.is_there
        else:
            for one in check.things if dice.random() < 0.15 else [thing]:
                if one.name != check.name or check.kind == "url":
                    one.troubles = {TROUBLES[0] if roll > 0.85 else dice.choice(TROUBLES)}
            if check.kind == "url" and dice.random() < 0.4:
                self.blips[thing] = dice.randint(1, 2)

    def change_trouble(self, thing):
        """It ends, gains another, turns into another, or moves to another thing."""
        roll, other = self.dice.random(), self.dice.choice(thing.check.things)
        if roll < 0.2 and thing.check.kind != "url":
            thing.troubles.add(self.dice.choice(TROUBLES))
        elif roll < 0.4:
            thing.troubles = {self.dice.choice(TROUBLES)}
        elif roll < 0.5 and other.name != thing.check.name:
            thing.troubles, other.troubles = other.troubles, thing.troubles
        else:
            thing.troubles.discard(min(thing.troubles))

    def pass_a_minute(self):
        for thing in list(self.blips):
            self.blips[thing] -= 1
            if not self.blips[thing]:
                thing.troubles = set()
                del self.blips[thing]

    def calm_down(self):
        for check in self.checks:
            check.is_off = check.is_blind = False
        for thing in self.things:
            thing.troubles, thing.is_there = set(), True


@dataclass
class Episode:
    """One trouble of one thing, for as long as it lasts."""

    began: int
    plain_for: int = 0  # the minutes in a row for which it could be seen, and no mute covered it
    told: int | None = None
    acked: bool = False
    may_be_retold: bool = False


class Oracle:
    def __init__(self, world):
        self.world, self.minute = world, 0
        self.knows_kinds = True  # whether the watch can tell a site or a machine from a user's own check
        self.by_name = {thing.name: thing for thing in world.things}
        self.episodes = {}  # by thing and trouble
        self.last_word = defaultdict(set)  # the troubles of each thing that the user believes it to have
        self.was_well = defaultdict(lambda: True)  # when it could last be seen
        self.lately = {}  # when each trouble was last so
        self.mutes, self.ever_muted = {}, set()
        self.reports = {}  # each untold text from another machine: its sender, and the minutes it has waited

    def is_muted(self, name):
        return any(name in names and start <= self.minute < end for names, start, end in self.mutes.values())

    def mute(self, names, start, end, typed=None):
        """A mute from now on takes the place of the one that was typed for the same name."""
        self.mutes[typed or len(self.mutes)] = set(names), start, end

    def covered_by(self, check):
        return {thing.name for thing in self.world.things if check in (thing.check, *thing.check.above())}

    def observe(self, minute, is_on):
        """Note how things are, before the watch runs."""
        self.minute, world = minute, self.world
        now = {(thing, trouble) for thing in world.things for trouble in world.troubles(thing)}
        for thing, trouble in self.episodes.keys() - now:
            del self.episodes[thing, trouble]
            for (other, _), episode in self.episodes.items():
                episode.may_be_retold |= thing.check in other.check.above()  # it has outlasted a cause
        for thing, trouble in now:
            if (thing, trouble) not in self.episodes:
                thing.episodes += 1
            episode = self.episodes.setdefault((thing, trouble), Episode(minute))
            is_plain = is_on and world.is_visible(thing) and not self.is_muted(thing.name)
            episode.plain_for = episode.plain_for + 1 if is_plain else 0
            episode.may_be_retold |= self.is_muted(thing.name)
            self.lately[thing, trouble] = minute
        for thing in world.things:
            if self.is_muted(thing.name):
                self.ever_muted.add(thing)
            if world.is_visible(thing) and not world.troubles(thing):
                self.was_well[thing] = True
        self.reports = {
            text: (sender, waited + 1 if is_on else 0)
            for text, (sender, waited) in self.reports.items()
            if not self.is_muted(sender)
        }

    def hear(self, text):
        """Judge one message. Gives the troubles that it alerts to, and the senders."""
        alerted, senders, kind = [], set(), ""
        for line in text.splitlines():
            words = set(re.findall(r"[a-z]+", line))
            for report in words & set(self.reports):
                del self.reports[report]
            if line.startswith(("⛔", "✅", "⚠")):
                kind = (
                    "again"
                    if line.startswith("⛔ Still open")
                    else {"⛔": "new", "✅": "cleared"}.get(line[0])
                )
            elif not re.match(r"\d+ .* behind|And behind|Cleared too", line):
                continue
            for sender in words & set(self.world.senders):
                assert not self.is_muted(sender), f"{sender} is muted"
                senders |= {sender} if kind in ("new", "again") else set()
            things = [self.by_name[word] for word in words if word in self.by_name]
            troubles = words & {*TROUBLES, SILENT, REFUSING, GONE}
            for thing in things:
                is_a_label = (
                    thing.check.kind == "machine"
                    and thing.name == thing.check.name
                    and (any(other.check is thing.check for other in things if other is not thing))
                    and SILENT not in troubles
                )
                if is_a_label or "I cannot see" in line:
                    continue
                assert not self.is_muted(thing.name), f"{thing.name} is muted"
                if kind == "cleared":
                    self.hear_cleared(thing)
                else:
                    alerted += [self.hear_alert(thing, trouble, kind) for trouble in troubles]
        return alerted, senders

    def hear_cleared(self, thing):
        assert self.last_word[thing], f"{thing.name} is cleared, but was not told"
        if self.world.is_visible(thing):
            assert not self.world.troubles(thing), f"{thing.name} is cleared, but still in trouble"
        assert self.was_well[thing], f"{thing.name} is cleared, but was not seen to be well"
        self.last_word[thing] = set()

    def hear_alert(self, thing, trouble, kind):
        episode, what = self.episodes.get((thing, trouble)), f"{thing.name} {trouble}"
        assert (thing, trouble) in self.lately, f"{what} never was"
        assert not (thing.check.often_off and trouble == SILENT), f"{what} is often off"
        if not episode:
            assert kind == "again" or not self.world.is_visible(thing), f"{what} is over"
            self.last_word[thing].add(trouble)
            return thing, trouble, None
        if kind == "new":
            assert episode.told is None or episode.may_be_retold, f"{what} is told twice"
            self.refuse_a_blip(thing, episode)
            episode.acked = episode.may_be_retold = False
        elif episode.told is not None:
            assert not episode.acked, f"{what} is repeated after its ack"
            assert self.minute - episode.told >= REPEAT_MIN, f"{what} is repeated too soon"
        episode.told, self.was_well[thing] = self.minute, False
        self.last_word[thing].add(trouble)
        return thing, trouble, episode

    def refuse_a_blip(self, thing, episode):
        related = [
            one
            for one in self.world.things
            if thing.check in one.check.above() or one.check in thing.check.above()
        ]
        is_alone = thing.episodes == 1 and not any(one.episodes for one in related)
        if thing.check.kind == "url" and is_alone and self.knows_kinds:
            assert self.minute - episode.began >= 2, f"{thing.name} may be a blip"

    def judge_silence(self):
        """After the watch has run: all that it should have said by now."""
        for (thing, trouble), episode in self.episodes.items():
            is_quick = thing.check.kind == "url" or (trouble == SILENT and self.knows_kinds)
            limit = DOWN_MIN if is_quick else EVERY_MIN + (DOWN_MIN if trouble == SILENT else 0)
            what = f"{thing.name} {trouble}"
            if episode.plain_for >= limit and not episode.acked:
                assert trouble in self.last_word[thing], f"{what} is not named in time"
                quiet_for = min(episode.plain_for, self.minute - (episode.told or self.minute))
                assert quiet_for <= REPEAT_MIN + 1, f"{what} is not repeated"
        for text, (_, waited) in self.reports.items():
            assert waited <= GATHER_MIN + 1, f"the report {text} is lost"

    def judge_the_end(self):
        for thing, troubles in self.last_word.items():
            may_be_unsaid = thing.episodes > 1 or thing in self.ever_muted or GONE in troubles
            assert not troubles or may_be_unsaid, f"{thing.name} is never cleared"


class Player:
    """Plays one history: the lab changes, the user answers, and the watch runs each minute that it is on."""

    def __init__(self, seed, minutes=60):
        self.dice, self.minutes = Random(seed), minutes
        self.world = World(self.dice)
        self.oracle, self.alerts, self.log = Oracle(self.world), [], []

    def play(self, anna):
        dice, world = self.dice, self.world
        pace = dice.choice([0, 0.05, 0.15, 0.15, 0.4])
        off_until = 0
        for minute in [*range(self.minutes), *range(self.minutes, self.minutes + 5 * EVERY_MIN, EVERY_MIN)]:
            anna.set_time(minute)
            self.oracle.minute = minute
            world.pass_a_minute()
            if minute >= self.minutes:
                world.calm_down()
            elif minute and dice.random() < pace:
                world.change()
            if 0 < minute < self.minutes and dice.random() < pace / 3:
                self.report(anna)
            if 0 < minute < self.minutes and dice.random() < 0.08:
                self.answer(anna, minute)
            if minute and dice.random() < 0.05:
                anna.restart()
                off_until = min(self.minutes, minute + dice.choice([0, 0, 1, 7]))
            self.oracle.observe(minute, is_on=minute >= off_until)
            self.log.append((minute, [f"{thing.name} {trouble}" for thing, trouble in self.oracle.episodes]))
            if minute >= off_until:
                for text, buttons in anna.run():
                    self.log.append(text)
                    assert pace, "a quiet lab sends nothing"
                    alerted, senders = self.oracle.hear(text)
                    assert buttons or not alerted, "an alert has no buttons"
                    self.alerts += [(buttons, alerted, senders)] if buttons else []
                self.oracle.judge_silence()
        self.oracle.judge_the_end()

    def report(self, anna):
        sender = self.dice.choice(self.world.senders)
        if self.dice.random() < 0.3:
            anna.clear(sender)
        else:
            for _ in range(self.dice.randint(1, 2)):
                text = next(self.world.texts)
                self.oracle.reports[text] = sender, 0
                anna.report(sender, text)

    def answer(self, anna, minute):
        dice, oracle, roll = self.dice, self.oracle, self.dice.random()
        if roll < 0.7 and self.alerts:
            self.press(anna, minute, *dice.choice(self.alerts[-3:]))
        elif roll > 0.8:
            check, start = dice.choice([None, *self.world.checks]), minute + dice.choice([0, 0, 6])
            everything = {*oracle.by_name, *self.world.senders}
            end = start + dice.randint(3, 20)
            name, later = check.name if check else "all", start if start > minute else None
            oracle.mute(oracle.covered_by(check) if check else everything, start, end, (name, later))
            self.log.append(f"mute {name} from {start} to {end}")
            anna.mute(name, later, end)

    def press(self, anna, minute, buttons, alerted, senders):
        label = self.dice.choice([label for label in buttons if label != "Mute 1d"])
        self.log.append(f"press {label} under {[f'{thing.name} {trouble}' for thing, trouble, _ in alerted]}")
        if not anna.press(buttons[label]):
            return
        if label == "Mute 2h":
            self.oracle.mute({thing.name for thing, _, _ in alerted} | senders, minute, minute + 120)
        for thing, trouble, then in alerted:
            episode = self.oracle.episodes.get((thing, trouble))
            if label == "Ack" and episode and episode is then:
                episode.acked = True
            elif label == "Ack" and episode:  # it may be the same fault, flapping, so either is right
                episode.told = None
            elif (
                label.startswith("Expected") and trouble == GONE and (":" not in label or thing.name in label)
            ):
                self.retire(anna, thing)

    def retire(self, anna, thing):
        if not thing.is_there and not anna.expects(thing):
            thing.is_retired = True
        self.oracle.ever_muted.add(thing)
