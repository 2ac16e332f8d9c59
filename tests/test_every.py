"""anna-when: a repeat is read as its writer meant it, and counted as python-dateutil counts it."""

import json
import random
import subprocess
import sys
from datetime import datetime, timedelta
from pathlib import Path

from support.home import need, script

THURSDAY = "2026-11-05 08:30"
# One child reads a whole table, since a process per case would take minutes.
READER = """
import json, runpy, sys, zoneinfo
every = runpy.run_path(sys.argv[1])
cfg = every["cfg"]
for zone, now, start, repeat, most in json.load(sys.stdin):
    cfg.TZ = zoneinfo.ZoneInfo(zone)
    cfg.now = lambda: cfg.parse_time(now)
    try:
        series = every["schedule"](start, repeat)
    except cfg.AnnaError as error:
        print(json.dumps({"every": "refuse", "times": [str(error)]}))
        continue
    moments = [cfg.parse_time(series["first"][:16]).replace(fold=cfg.parse_time(series["first"]).fold)]
    assert not series["every"] or every["re"].fullmatch(every["WORDS"]["stored"], series["every"]), series
    while series["every"] and len(moments) < most:
        following = every["occurrences"](every["Rule"].parse(series["every"]), moments[0], moments[-1])
        if not (moment := next(following, None)):
            break
        moments.append(moment)
    times = [[moment.strftime("%F %R"), moment.timestamp()] for moment in moments]
    print(json.dumps({"every": series["every"], "times": times}))
"""
# The first three firings, from 08:30 on Thursday 5 November.
MEANINGS = {
    "11-10 19:00, 11-17 19:00, 11-24 19:00": "every tuesday 7pm | Tuesdays at 19:00 | each tue evening at 7"
    " | weekly on tuesday at 7 p.m. | at 7pm every tuesday | once a week on tuesdays at 19h"
    " | tuesday nights at seven",
    "11-05 19:00, 11-09 19:00, 11-12 19:00": "mon and thu at 19:00 | every mon, thu 7pm"
    " | mondays & thursdays 7pm"
    " | twice a week on monday and thursday at 7pm | every mon/thu at 7pm",
    "12-06 00:00, 01-03 00:00, 02-07 00:00": "first sunday of each month | monthly on the first sunday"
    " | every 1st sunday of the month | the first sunday of every month",
    "11-05 14:30, 11-05 20:30, 11-06 02:30": "every 6 hours | every six hours | every 6h",
    "11-05 09:00, 11-05 15:00, 11-05 21:00": "every 6 hours starting at 9am | every 6 hours from 9:00"
    " | every 6 hours between 9am and 9pm | 3 times a day at 9am, 3pm and 9pm",
    "11-05 09:00, 11-05 09:30, 11-05 10:00": "every half hour | every 30 minutes | half-hourly",
    "11-07 10:00, 11-21 10:00, 12-05 10:00": "every other saturday at 10 | every 2 weeks on sat 10am"
    " | alternate saturdays at 10:00 | fortnightly on saturday at 10am | every other saturday morning at 10",
    "11-05 20:00, 11-06 08:00, 11-06 20:00": "every day at 8am and 8pm | twice a day at 8:00 and 20:00"
    " | daily at 8 in the morning and 8 in the evening | every day 08:00, 20:00 | twice daily at 8am and 8pm",
    "11-06 08:00, 11-09 08:00, 11-10 08:00": "weekdays at 8 | every weekday morning at 8 | mon-fri 8am"
    " | monday to friday at 8 | every day except weekends at 8am | every working day at 08:00"
    " | every day at 8am except saturday and sunday | monday through friday at 8am"
    " | m-f 8am | M-F @ 8 | wkdays 8a",
    "11-06 08:00, 11-07 08:00": "every day at 8 for 2 days | every morning at 8 until saturday"
    " | daily at 8am 2 times"
    " | every day until nov 7 at 8am | every day at 8am through november 7th"
    " | daily at 8am from tomorrow to nov 7",
    "11-05 09:00, 11-05 18:00, 11-06 09:00": "every morning and evening | every day at 9:00 and 18:00",
    "11-06 01:00, 11-07 01:00, 11-08 01:00": "every night at 1am | nightly at 1",
    "11-05 16:30, 11-06 00:30": "every 8 hours for 16 hours | every 8 hours for 2 times",
    "11-30 18:00, 12-31 18:00, 01-31 18:00": "last day of every month at 6pm | end of each month 18:00"
    " | every month on the 31st at 6pm",
    "11-30 09:00, 12-31 09:00, 01-29 09:00": "last working day of each month at 9",
    "11-15 09:00, 12-01 09:00, 12-15 09:00": "the 1st and 15th of every month at 9am"
    " | monthly on the first and fifteenth at 9",
    "12-01 09:00, 12-08 09:00, 12-15 09:00": "every tuesday at 9 starting dec 1"
    " | every week at 9am from december 1st",
    "03-03 00:00, 03-03 00:00, 03-03 00:00": "every march 3rd | yearly on 3 march"
    " | annually on the third of march",
    "refuse": "every | every now and then | twice a day | every day 5:30 | every day at 5"
    " | every day at 8 and 9pm"
    " | every friday night at 1am | thurs 8am | tues 5:30 | every day until 4/3"
    " | biweekly | every second tuesday | every 0 days | every day until yesterday"
    " | every 6th friday of the month | every 20 hours until today"
    " | every day except christmas | every day at 9 unless it rains | every 2m | every day 9am-5pm",
}
# The same repeats, as python-dateutil counts them on the wall clock.
REFERENCE = """
import itertools, json, sys
from datetime import UTC, datetime
from zoneinfo import ZoneInfo
from dateutil.rrule import rrulestr
for zone, first, rule, most in json.load(sys.stdin):
    wall, moment = first
    start = datetime.fromisoformat(wall).replace(tzinfo=ZoneInfo(zone))
    start = datetime.fromtimestamp(moment, UTC) if "HOURLY" in rule else start
    moments = itertools.islice(rrulestr(rule, dtstart=start), most)
    print(json.dumps([moment.timestamp() for moment in moments]))
"""
DAYS = ["mon", "tue", "wed", "thu", "fri", "sat", "sun"]


def read(home, cases):
    out = home.ok("python3", "-c", READER, script("anna-when"), stdin=json.dumps(cases))
    return [json.loads(line) for line in out.splitlines()]


def test_what_people_say(home):
    cases = [(text, meaning) for meaning, texts in MEANINGS.items() for text in texts.split(" | ")]
    answers = read(home, [("Europe/Berlin", THURSDAY, text, "", 3) for text, _ in cases])
    wrong = []
    for (text, meaning), answer in zip(cases, answers, strict=True):
        got = "refuse" if answer["every"] == "refuse" else ", ".join(wall[5:] for wall, _ in answer["times"])
        if got != meaning:
            wrong.append(f"{text}: {answer}")
    assert not wrong, "\n".join(wrong)


def random_repeat(chance):
    """A phrase, and the same in RFC 5545's words."""
    step, hours = chance.choice([1, 1, 2, 3]), chance.sample([0, 1, 2, 9, 23], chance.randint(1, 2))
    at, by_time = " and ".join(f"{hour:02}:30" for hour in hours), f"BYHOUR={','.join(map(str, hours))}"
    days, nth = chance.sample(DAYS, chance.randint(1, 3)), chance.choice([1, 2, 4, 5, -1])
    codes, number = [day[:2].upper() for day in days], chance.randint(1, 28)
    place = "last" if nth < 0 else f"{nth}th"
    phrase, rule = chance.choice(
        [
            (f"every {step} days at {at}", f"DAILY;{by_time}"),
            (f"every {step} weeks on {', '.join(days)} at {at}", f"WEEKLY;BYDAY={','.join(codes)};{by_time}"),
            (f"every {step} months on the {number}th at {at}", f"MONTHLY;BYMONTHDAY={number};{by_time}"),
            (
                f"every {step} months on the {place} {days[0]} at {at}",
                f"MONTHLY;BYDAY={nth}{codes[0]};{by_time}",
            ),
            (f"every {step} hours", "HOURLY"),
        ]
    )
    count = chance.choice([0, 0, 3, 7])
    rule = f"FREQ={rule};INTERVAL={step}"
    return (f"{phrase} for {count} times", f"{rule};COUNT={count}") if count else (phrase, rule)


def test_random_repeats_agree_with_dateutil_across_changes_of_the_clocks(home):
    chance, cases, rules = random.Random(14), [], []
    changes = [
        ("Europe/Berlin", "2027-03-28"),
        ("Europe/London", "2027-10-31"),
        ("America/New_York", "2027-03-14"),
    ]
    changes += [("Australia/Lord_Howe", "2027-04-04"), ("America/Santiago", "2027-09-05")]
    for _ in range(150):
        zone, day = chance.choice(changes)
        now = datetime.fromisoformat(f"{day} 12:10") - timedelta(chance.choice([1, 1, 2, 6]))
        phrase, rule = random_repeat(chance)
        cases.append((zone, now.isoformat(), phrase, "", 24))
        rules.append(rule)
    answers = read(home, cases)
    assert [case for case, answer in zip(cases, answers, strict=True) if answer["every"] == "refuse"] == []
    asked = [
        (case[0], got["times"][0], rule, 24) for case, got, rule in zip(cases, answers, rules, strict=True)
    ]
    done = subprocess.run(
        [need("mcp-python"), "-c", REFERENCE], input=json.dumps(asked), text=True, capture_output=True
    )
    for case, answer, line in zip(cases, answers, done.stdout.splitlines(), strict=True):
        # A time that the clocks skip may land on another of the same day's, and then fires once.
        expected = sorted(set(json.loads(line)))
        assert [moment for _, moment in answer["times"]][: len(expected)] == expected, case


def test_adding_a_repeat_starts_python_three_times(home):
    home.ok("anna-record", "init")
    tally = home.base / "starts"
    home.executable(home.programs / "python3", f'echo "$2" >>{tally}\nexec {sys.executable} "$@"')
    assert "(every day)" in home.ok("anna-clock", "add", "every day 9am", "Take the pills")
    started = [Path(line).name for line in tally.read_text().splitlines()]
    assert started == ["anna-clock", "anna-when", "anna-record"]


def test_when_shows_how_a_repeat_is_read(home):
    home.now = "2026-11-05 08:30"
    assert home.ok("anna-clock", "when", "every other tuesday 7pm") == "2026-11-10 19:00 (every 2 weeks)\n"
    assert home.ok("anna-clock", "when", "tuesday 7pm") == "2026-11-10 19:00\n"
