"""anna-when: a time is read as its writer meant it, or refused."""

import json
import random
import re
from datetime import datetime, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest

from support.home import script

CASES = [json.loads(line) for line in (Path(__file__).parent / "cases/when.jsonl").read_text().splitlines()]
THURSDAY = "2026-11-05 08:30"
# One child reads a whole table, since a process per case would take a minute.
READER = """
import json, runpy, sys
when = runpy.run_path(sys.argv[1])
cfg = when["cfg"]
for now, text, past in json.load(sys.stdin):
    try:
        print(when["plain"](when["understand_time"](text, cfg.parse_time(now), past)))
    except cfg.AnnaError:
        print("refuse")
"""
MEANINGS = {
    "2026-11-05": "today | thu | this thursday | +0d | Nov 5 | the 5th",
    "2026-11-05 08:30": "now | 08:30 | 2026-11-05 08:30",
    "2026-11-05 08:45": "in a quarter of an hour | in fifteen minutes | +15m | quarter to 9 | 900 seconds",
    "2026-11-05 08:55": "in twenty-five minutes | in twenty five mins",
    "2026-11-05 09:30": "in an hour | +1h | 1 hour | +1 hr | next hour | half past nine | 9.30am | now+1h",
    "2026-11-05 10:00": "+90min | +1h30m | +1h30 | in 1.5 hours | in an hour and a half | at 10 | 10 o'clock"
    " | in 1 hour and 30 minutes | 1 hour 30 minutes from now | this morning at 10 | + 90 MIN",
    "2026-11-05 10:30": "in a couple of hours | 2 hours later | +3 hours -60 min",
    "2026-11-05 20:00": "tonight at 8 | 8 tonight | 8pm tonight | this evening at 8:00 | 8 P.M.",
    "2026-11-06": "tomorrow | Fri | friday. | next friday | this friday | next day | in a day | on the 6th",
    "2026-11-06 00:00": "midnight | tonight at midnight | at midnight | tomorrow 00:00 | 2026-11-06T00:00",
    "2026-11-06 08:30": "+24h | 2026-11-06T08:30:59.5+01:00 | Fri, 06 Nov 2026 07:30:00 +0000"
    " | Fri Nov 6 08:30:00 CET 2026 | 20261106T073000Z | 2026-11-06 02:30 EST | 2026-11-06T02:30-05:00"
    ' | 2026-11-06 02:30 -0500 | TZ="Asia/Tokyo" 2026-11-06 16:30 | tomorrow 2:30am America/New_York'
    " | tomorrow 9:30 UTC+2 | 2026-11-06T13:00:00+05:30 | 2026-11-06t07:30z | 2026-11-06T08:30:00"
    " | 2026-11-06 08:30+01 | 2026-11-06 06:30-01:00 | tomorrow 0830",
    "2026-11-06 09:00": "tomorrow at 9 | tomorrow 9 | tomorrow morning at 9 | 09:00 +1 day | +1d 09:00"
    " | tomorrow, 9 a.m. | at nine tomorrow | friday 9AM | tomorrow @ 9 | 2026-11-06 9:00 | 9:00 tomorrow",
    "2026-11-06 10:30": "+1d2h | tomorrow +2h | in 1 day and 2 hours",
    "2026-11-06 12:00": "tomorrow at noon | noon tomorrow | friday midday | tomorrow 12 noon",
    "2026-11-06 17:00": "friday 5pm | on Friday at 5 pm | tomorrow afternoon at 5 | fri 17:00 | 5pm on friday"
    " | tomorrow at 5 in the afternoon | tomorrow at 17 | Friday, November 6th at 5:00 PM",
    "2026-11-07": "day after tomorrow | the day after tomorrow | in two days | sat | +2 days | 2 days",
    "2026-11-07 09:00": "9am sat | 09:00 saturday | in 2 days at 9am | the day after tomorrow at 9",
    "2026-11-09": "monday next week | next week monday | coming monday | Mon.",
    "2026-11-12": "next week | next thursday | in a week | +1w | in a week's time | a week from today",
    "2026-11-13": "friday after next | friday week | a week from friday | friday next week"
    " | tomorrow + 1 week | friday the 13th",
    "2026-11-19": "in a fortnight | fortnight | in 2 weeks | two weeks from now",
    "2026-12-03": "3 Dec | 3rd of December | December 3, 2026 | 3dec2026 | 03-Dec-2026 | thu 12/3 | 3.12.2026"
    " | 2026-12-3 | the 3rd | thursday 3 december | Dec. 3 | 3.12.26 | 2 days before Dec 5 | 3 Dec 26",
    "2026-12-03 18:00": "Dec 3 18:00 | 6pm Dec 3 | dec 3 at 6pm | 3 december 2026 18:00 | 20261203 18:00"
    " | 18:00 2026-12-03 | 20261203 1800 | 2026-12-03 at 18:00 | 18:00 3 dec",
    "2026-12-05": "next month | +1mo | in a month",
    "2027-01-05": "Jan 5 | in 2 months",
    "2026-11-05 15:00": "at 15h | around 3pm | 3ish pm | 3p | at 1500 | 1500 hours | about 3 this afternoon",
    "2026-11-05 17:50": "ten to six this evening | 550pm | five fifty pm | 17h50 | 17.50 | 10 minutes to 6pm",
    "2026-11-20": "3 fridays from now | third friday of the month | the twentieth",
    "2026-11-30": "end of month | last monday in november | last working day of this month",
    "2026-12-31 18:00": "last day of next month at 6pm | new year's eve at 6 in the evening",
    "2027-10-08": "2nd friday in october | second friday of oct 2027 | october the eighth | 8 oct next year",
    "2027-11-04": "Nov 4",
    "2028-02-29": "feb 29",
    "2027-11-05": "next year | +1y",
    "refuse": "x | a | 5 | 42 | 2026 | +3 | + | +d | at | in | soon | next | later | dec | dec 2026 | 2026-12"
    " | 12/3 | tomorrow at 7 | tomorrow 7:30 | friday midnight | 0am | 24:00"
    " | 25:00 | 9:60 | 9:5 | 10.11 | 09:00-10:00 | 9-10am | 09:00 - 10:00 | 09:00 10:00 | mon tue | mon-fri"
    " | tomorrow monday | sat 2026-11-06 | tomorrow 2026-12-01 | third friday | every monday | feb 30 2027"
    " | 2027-02-29 | 25/13/2026 | 1.5 days | monday in 2 weeks | monday +2h | 5pm in 2 hours | tomorrow x"
    " | 09:00 xyzt | 09:00 Mars/Olympus | tomorrow Asia/Tokyo"
    " | (soon) | +1h +1h | next 3 days | 2027-03-28 02:30 | tomorrow 09:00 +15 | 2026-11-06 09:00-10:00"
    " | 08:00 | today 8am | yesterday | last friday | -1d | -5min | 1 day 2 hours ago | @0 | @-1"
    " | +9999999999999999999h | @99999999999999 | 0000-00-00 | $(date) | tomorrow; true | -f /etc/passwd"
    " | 9am in the evening | in a few minutes | in -5 minutes | half 9 | 5pm marching | 3 marbles | 1,5 hours"
    " | before friday | tomorrow ago | 5pm or 6 | dec 3 4 | 2 30 tomorrow | 1/2 hour"
    " | tomorrow five thirty | 1h30 | from 10 to 11am"
    " | 5th monday of december 2026 | last day of the month tomorrow",
}
LOOKING_BACK = {
    "2026-11-02": "mon | last monday | 3 days ago | 3 days | -3d | Nov 2 | the 2nd | this week",
    "2026-11-04 22:00": "22:00 | yesterday 10pm | last night at 10",
    "2026-11-05 06:30": "2h | 2 hours ago | 06:30 | this morning at 6:30",
    "2026-11-05": "today | thursday",
    "2026-10-29": "last thursday | last week | a week ago",
    "2025-12-24": "Dec 24 | 2025-12-24",
    "2026-11-01": "this month | since november | last sunday",
    "2026-01-01": "this year | january",
    "2026-11-05 00:00": "this morning | midnight",
    "2026-11-05 05:30": "5:30 | the last 3 hours",
    "refuse": "whenever | yesterday 5:30 | 3/4",
}


def read(home, zone, cases):
    home.configure(anna={"timezone": zone})
    stdin = json.dumps(cases)
    out = home.ok("python3", "-c", READER, script("anna-when"), stdin=stdin, env={"TZ": "Pacific/Apia"})
    return out.splitlines()


def test_the_labelled_cases(home):
    assert len(CASES) > 50
    for zone in {case["tz"] for case in CASES}:
        cases = [case for case in CASES if case["tz"] == zone]
        answers = read(home, zone, [(case["now"], case["when"], False) for case in cases])
        assert [(c, got) for c, got in zip(cases, answers, strict=True) if got != c["expect"]] == []


@pytest.mark.parametrize(("table", "past"), [(MEANINGS, False), (LOOKING_BACK, True)])
def test_what_people_type(home, table, past):
    cases = [(text, meaning) for meaning, texts in table.items() for text in texts.split(" | ")]
    answers = read(home, "Europe/Berlin", [(THURSDAY, text, past) for text, _ in cases])
    wrong = [f"{case}: {got}" for case, got in zip(cases, answers, strict=True) if got != case[1]]
    assert not wrong, "\n".join(wrong)


def test_what_people_type_on_a_phone(home):
    wrong, count = [], 0
    for section in (Path(__file__).parent / "cases/when-phone.txt").read_text().split("\n== ")[1:]:
        heading, *lines = section.strip().splitlines()
        zone, day, clock, *_ = heading.split()
        cases = [
            (text, re.sub(r"^(?=\d\d-)", day[:5], line.partition(": ")[0]))
            for line in lines
            for text in line.partition(": ")[2].split(" | ")
        ]
        answers = read(home, zone, [(f"{day} {clock}", text, False) for text, _ in cases])
        wrong += [f"{zone} {case}: {got}" for case, got in zip(cases, answers, strict=True) if got != case[1]]
        count += len(cases)
    assert count > 400 and not wrong, "\n".join(wrong)


def test_an_hour_from_1_to_7_is_never_taken_for_the_morning(home):
    chance, cases, expected = random.Random(3), [], []
    for _ in range(300):
        now, hour, minute = chance.randrange(24 * 60), chance.randint(1, 7), chance.choice([0, 15, 30])
        day = chance.choice(["", "today", "tomorrow", "on friday", "dec 3", "in 2 days"])
        clock = chance.choice(["at {}:{:02}", "{}:{:02}", "at {}.{:02}"]).format(hour, minute)
        cases.append((f"2026-11-05 {now // 60:02}:{now % 60:02}", f"{day} {clock}", False))
        is_later_today = day in ("", "today") and 0 < now - 60 * hour - minute <= 12 * 60
        expected.append(f"2026-11-05 {hour + 12}:{minute:02}" if is_later_today else "refuse")
    assert read(home, "Europe/Berlin", cases) == expected


def test_hours_are_elapsed_time_and_days_are_calendar_days(home):
    chance, zone, cases, expected = random.Random(1), ZoneInfo("America/New_York"), [], []
    for _ in range(200):
        start = datetime.fromisoformat(chance.choice(["2027-03-13 12:00Z", "2026-10-31 12:00Z"]))
        now, number = start + timedelta(minutes=chance.randrange(1800)), chance.randrange(1, 400)
        form = chance.choice(["+{}{}", "in {} {}", "{} {} from now", "now + {} {}"])
        cases += [(now.isoformat(), form.format(number, unit), False) for unit in ("min", "h", "days")]
        expected += [f"{(now + timedelta(minutes=number * n)).astimezone(zone):%F %R}" for n in (1, 60)]
        expected += [str(now.astimezone(zone).date() + timedelta(number))]
    assert read(home, zone.key, cases) == expected


def test_a_month_on_from_the_31st_is_the_last_of_the_next(home):
    cases = [("2027-01-31 10:00", text, False) for text in ("+1 month", "the 30th", "2 months")]
    assert read(home, "UTC", cases) == ["2027-02-28", "refuse", "2027-03-31"]


def test_no_jumble_crashes_or_gives_the_past_and_an_unknown_word_is_never_dropped(home):
    chance = random.Random(2)
    words = [word for texts in MEANINGS.values() for word in texts.split() if word != "|"]
    jumbles = [chance.choices(words, k=chance.randint(1, 4)) for _ in range(1000)]
    answers = read(home, "Europe/Berlin", [(THURSDAY, " ".join(jumble), False) for jumble in jumbles])
    assert all(answer == THURSDAY[:10] or answer >= THURSDAY for answer in answers)
    understood = [jumble for jumble, answer in zip(jumbles, answers, strict=True) if answer != "refuse"]
    for jumble in understood:
        jumble.insert(chance.randint(0, len(jumble)), chance.choice(["not", "x", "unless"]))
    assert len(understood) > 50
    spoiled = [(THURSDAY, " ".join(jumble), False) for jumble in understood]
    assert set(read(home, "Europe/Berlin", spoiled)) == {"refuse"}


def test_through_the_clock(home):
    home.configure(anna={"timezone": "Asia/Tokyo"})
    home.now = THURSDAY
    assert home.ok("anna-clock", "when", "friday", "5pm", env={"TZ": "UTC"}) == "2026-11-06 17:00\n"
    assert home.ok("anna-clock", "when", "--past", "--", "-2d") == "2026-11-03\n"
    assert "2026-11-05 08:00, which is in the past" in home.refused("anna-clock", "when", "8am")
    assert "say 5am or 5pm" in home.refused("anna-clock", "when", "tomorrow at 5")
    assert "200 characters" in home.refused("anna-clock", "when", "1" * 100_000)


@pytest.mark.parametrize(
    ("words", "readings"),
    [
        (["when", "08:00"], '"20:00" or "tomorrow 08:00"'),
        (["when", "tomorrow at 5:30"], "05:30 or 17:30; say 5:30am or 5:30pm"),
        (["add", "friday at 3:15", "--ping", "Call"], "03:15 or 15:15"),
        (["add", "every day at 6:30", "--ping", "Pills"], "06:30 or 18:30"),
        (["when", "4/3 at 6pm"], "4 March or 3 April"),
        (["when", "next weekend"], "7 November or of 14 November"),
    ],
)
def test_a_refusal_offers_the_likely_readings(home, words, readings):
    home.configure(anna={"timezone": "Europe/London"})
    assert readings in home.refused("anna-clock", *words, at=THURSDAY)


def test_the_usual_hours_are_the_users_to_set_and_the_answer_shows_them(home):
    home.configure(anna={"usual_night": "21:30", "usual_morning": "06:45", "usual_weekend": "11:15"})
    home.now = THURSDAY
    assert "2026-11-05 21:30 ping" in home.ok("anna-clock", "add", "tonight", "--ping", "Bins")
    assert "2026-11-06 06:45 ping" in home.ok("anna-clock", "add", "every morning", "--ping", "Pills")
    assert home.ok("anna-clock", "when", "this weekend") == "2026-11-07 11:15\n"


@pytest.mark.parametrize(
    ("words", "end"),
    [("till tomorrow", "06T08:30"), ("til 5", "05T17:00"), ("for the weekend", "09T09:00")],
)
def test_the_end_of_a_mute_or_a_pause(home, words, end):
    assert home.ok("anna-when", "--until", words, at=THURSDAY) == f"2026-11-{end}+00:00\n"


def test_easter_agrees_with_the_calendar(home):
    sundays = [
        "2008-03-23",
        "2011-04-24",
        "2019-04-21",
        "2026-04-05",
        "2038-04-25",
        "2049-04-18",
        "2076-04-19",
    ]
    assert read(home, "UTC", [(f"{day[:4]}-01-01 12:00", "easter", False) for day in sundays]) == sundays


@pytest.mark.parametrize("date", ["date", "uutils-date"])
def test_a_zones_name_does_not_depend_on_which_date_is_installed(home, date):
    home.use_as("date", date)
    home.configure(anna={"timezone": "Europe/Berlin"})
    assert home.ok("anna-when", "2027-07-15 09:00 bst", at=THURSDAY) == "2027-07-15 10:00\n"


@pytest.mark.parametrize(
    ("time", "text"),
    [
        ("tomorrow 9am", "the bins"),
        ("in 20 minutes", "please check the oven"),
        ("6pm", "Tom rings"),
        ("every mon and thu at 7pm", "choir"),
        ("tomorrow at 5:30", "at the dentist"),
        ("", "buy milk tomorrow"),
    ],
)
def test_where_the_time_ends_and_the_text_begins(home, time, text):
    words = f"{time} {text}".split()
    assert home.ok("anna-when", "--split", "--", *words, at=THURSDAY) == f"{len(time.split())}\n"
