"""A month across two upgrades and a change of the clocks, with something going wrong most days.

One seed lives it by default, and --month-seeds N has N do so.
"""

import json
import re
from collections import Counter
from datetime import date, timedelta

import pytest

from support.checks import json_lines
from support.home import Home
from support.month import LOGIN, PASTED, REPEATS, Month, at, has_needless_repeat
from support.month_lab import Lab
from support.ntfy import Ntfy
from support.released import RELEASES, unpack
from support.telegram import TOKEN

CLOCK_CHANGES = date(2026, 3, 29), date(2026, 10, 25)
DAYS, FIRST_UPGRADE_DAY, UPGRADE_DAY, FULL_DAY = 30, 6, 10, 23
OLD_TROUBLES = ["telegram down", "model down", "writes cut short", "switched off", "conflict"]
NEW_TROUBLES = ["disk full", "writes cut short", "switched off", "switched off", "paused"]
MILD_TROUBLES = ["telegram down", "ntfy down", "model down", "conflict"]  # an afternoon may share their day
PROMISED = timedelta(minutes=90)
DESTINATIONS = "telegram", "ntfy"


def pytest_generate_tests(metafunc):
    seeds = range(1, metafunc.config.getoption("--month-seeds") + 1)
    metafunc.parametrize("seed", seeds, ids=[f"seed{seed:02}" for seed in seeds])


def plan(dice, lab):
    """Each day's trouble and afternoon, from day 1."""

    def spread(days, count):
        return dice.sample(days + [("", None)] * (count - len(days)), count)

    old = spread([(trouble, None) for trouble in OLD_TROUBLES], UPGRADE_DAY - 3)
    old.insert(FIRST_UPGRADE_DAY - 2, ("", None))
    faults = dice.sample([lab.unit_fails, lab.unit_fails, lab.machine_goes_dark, lab.heartbeat_stops], 4)
    new = [(trouble, None) for trouble in NEW_TROUBLES] + list(zip(MILD_TROUBLES, faults, strict=True))
    answers = [lab.unit_is_fixed, lab.pool_worsens, lab.nag, lab.approve, lab.approve, lab.clock_jumps]
    answers += [lab.proxy_stops, lab.maintenance, lab.mount_vanishes]
    new = spread(new + [("", afternoon) for afternoon in answers], DAYS - UPGRADE_DAY - 1)
    days = [("", None), *old, ("", None), *new]
    days.insert(FULL_DAY - 1, ("", lab.disk_fills))
    return [*days, ("calm", None), ("calm", None)]


def assert_each_reminder_and_answer_came_once(month):
    home, pending, arrivals = month.home, month.clock(), month.arrivals
    for name, due in month.pings.items():
        assert arrivals[name][0].when > due - timedelta(minutes=1) if arrivals[name] else name in pending, (
            name
        )
        if arrivals[name] and due > at(month.days[UPGRADE_DAY - 1], "00:10"):
            assert month.copies("ntfy", f"^(- )?{name}"), name
    for name, clock in REPEATS.items():
        assert f"{month.days[-1] + timedelta(1)} {clock} ping {name}" in pending
    for name in month.chats:
        gave_up = any(text.startswith("⚠ I gave up") and f"\n{name} " in text for text in arrivals)
        answers = arrivals[f"{'result of' if name.startswith('job') else 'answer to'} {name}"]
        assert answers or gave_up, name
    for name in month.runs:
        assert list(home.record.glob(f"journal/handoffs/*-clock-{name}.md")) or arrivals[f"⚠ The run #{name}"]
    assert set(month.started.values()) <= {1}
    named = {name: copies for name, copies in arrivals.items() if re.match("ping|repeat|answer|result", name)}
    assert {name: copies for name, copies in named.items() if has_needless_repeat(copies)} == {}


def assert_each_fault_was_told_in_time_and_cleared_once(month, lab):
    for fault in lab.faults:
        summed_up = [month.copies(place, f"^(- |  ).*{fault.words}") for place in DESTINATIONS]
        told = [month.copies(place, f"^⛔ (?!Still open).*{fault.words}") for place in DESTINATIONS]
        cleared = [month.copies(place, f"^✅ .*{fault.words}") for place in DESTINATIONS]
        for alerts, all_clears, summaries in zip(told, cleared, summed_up, strict=True):
            assert (alerts or summaries) and not has_needless_repeat(alerts), (fault, alerts)
            assert (all_clears or summaries or not fault.ends) and not has_needless_repeat(all_clears), fault
        assert min(copies[0].when for copies in told if copies) <= fault.began + PROMISED, (fault, told)
    foreseen = month.copies("telegram", "^⚠ forecast: / on")[0].when
    assert foreseen < at(month.days[FULL_DAY - 1], "00:00")
    assert month.copies("telegram", f"^⛔ disk: {month.home.path} 100%")


def assert_the_watch_said_no_more(month, lab):
    """No blip, nothing that was muted, no effect apart from its cause, and nothing again after an upgrade."""
    for words in *lab.unheard, "^⛔ .*answers? 502", "^✅ .*(tank is full|is gone)":
        assert not month.copies("telegram", words), words
    assert [
        one.text for one in month.heard if re.search(r"Errno|\w\(s\)", one.text) and one.when > lab.upgraded
    ] == []
    assert "4 sites behind it" in month.copies("ntfy", "^⛔ .*traefik is stopped")[0].text
    alerts = [
        one
        for one in month.copies("telegram", "⛔ .*out of paper")
        if not one.text.startswith("Good morning")
    ]
    assert len(alerts) == 1 and month.copies("telegram", "^✅ .*out of paper")


def assert_nothing_ran_without_its_tap(month, lab):
    restarted = [call.split()[-1] for call in lab.box.calls("systemctl") if call.startswith("restart")]
    assert restarted == lab.tapped
    changes = json_lines(month.ok("anna-changes", "--json", "--since", "40 days ago"))
    calls = [change["call"] for change in changes if not any(unit in change["call"] for unit in lab.tapped)]
    assert Counter(calls) == Counter(lab.approved) and len(changes) == len(calls) + len(lab.tapped)


def assert_nothing_is_left_over(month):
    home = month.home
    over = [file for file in home.state.glob("stream/*.jsonl") if file.stem < str(month.days[-1])]
    assert {file.name for file in over} <= set((home.state / "stream/.folded").read_text().split())
    assert {file.name for file in over if b'"Sam: ' in file.read_bytes()} <= month.folded
    assert list(home.state.glob("drafts/*.md")) == []
    assert json.loads(month.ok("anna-notify", "--status"))["waiting"] == 0
    assert home.git("fsck", "--strict", "--no-dangling") == ""
    assert home.git("status", "--porcelain", "clock", "journal") == ""
    assert home.git("rev-parse", "HEAD") == home.git("rev-parse", "HEAD", cwd=home.base / "remote")
    assert home.processes() == []


def assert_no_secret_leaked(month):
    home = month.home
    month.ok("anna-recall", "key")
    # Claude Code's own transcripts hold whatever was typed into it.
    typed = [file for file in home.files_holding(PASTED) if not file.is_relative_to(home.path / ".claude")]
    assert typed == [home.secrets / "pasted"]
    assert home.files_holding(TOKEN) == [home.secrets / "telegram-ops"]
    assert home.files_holding(LOGIN) == [home.secrets / "claude-oauth"]
    for text in home.git("log", "--all", "--patch"), *(one.text for one in month.heard):
        assert not re.search(f"{PASTED}|{TOKEN}|{LOGIN}", text)


def assert_a_quiet_day_sends_only_the_morning_message(month):
    for item in json_lines(month.ok("anna-clock", "list", "--json")):
        month.ok("anna-clock", "cancel", item["id"])
    month.model.script["Verify first"] = ["## Needs action today\n- nothing"]
    before, day = len(month.heard), month.days[-1] + timedelta(1)
    jobs = {"01:00": "anna-evening", "04:00": "anna-run /anna-morning morning", "07:30": "anna-digest"}
    jobs |= {f"{hour:02}:20": "anna-watch --due" for hour in range(3, 24, 4)}
    jobs |= {f"{hour:02}:21": "anna-clock tick" for hour in range(3, 24, 4)}
    for clock, command in sorted(jobs.items()):
        month.now = at(day, clock)
        month.step(*command.split())
    sent = [(one.destination, one.text[:13], "\n" in one.text) for one in month.heard[before:]]
    assert sent == [(place, "Good morning.", False) for place in DESTINATIONS], month.heard[before:]


@pytest.mark.slow
def test_a_month_of_faults_loses_nothing(home, everyday_programs, model, telegram, seed):
    (home.base / "nas").mkdir()
    first = CLOCK_CHANGES[seed % 2] - timedelta(DAYS // 2)
    with Ntfy(home) as ntfy:
        month = Month(home, model, telegram, ntfy, seed)
        days = [first + timedelta(number) for number in range(DAYS + 2)]
        month.begin(days, unpack(RELEASES[1], home.base / "released"))
        with Lab(month, Home(home.base / "nas", everyday_programs)) as lab:
            for day, (trouble, afternoon) in zip(days, plan(month.dice, lab), strict=True):
                month.trouble, month.calm = trouble, trouble == "calm"
                if day == days[FIRST_UPGRADE_DAY - 1]:
                    month.upgrade_to(unpack(RELEASES[2], home.base / "second-release"))
                if day == days[UPGRADE_DAY - 1]:
                    month.upgrade()
                    lab.add_checks()
                if day == days[DAYS - 1]:
                    home.executable(home.record / "checks/printer", "echo OK the printer has paper")
                if day >= days[UPGRADE_DAY]:
                    lab.fill_a_little()
                if trouble != "switched off":
                    month.live(day, afternoon)
            assert_each_reminder_and_answer_came_once(month)
            assert_each_fault_was_told_in_time_and_cleared_once(month, lab)
            assert_the_watch_said_no_more(month, lab)
            assert_nothing_ran_without_its_tap(month, lab)
            assert_nothing_is_left_over(month)
            assert_no_secret_leaked(month)
            assert_a_quiet_day_sends_only_the_morning_message(month)
