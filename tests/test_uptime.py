"""What anna-history makes of the watch's rounds: uptime, faults, and the end of a forecast."""

import json
import random
import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest

from support.checks import json_lines, section, write_check

NOW = datetime(2026, 11, 26, 12, tzinfo=UTC)


@pytest.fixture
def home(home):
    home.now = NOW
    return home


def give_round(home, **parts):
    latest = {"ts": home.now.isoformat(), "findings": [], "faults": [], "spans": []} | parts
    home.ok("anna-history", "round", stdin=json.dumps(latest))


def minutes(name, states):
    """A span for each minute up to now: True for up, False for down, and None for not watched."""
    start = NOW.timestamp() - 60 * len(states)
    return [
        {"section": name, "from": start + 60 * number, "to": start + 60 * number + 60, "up": up}
        for number, up in enumerate(states)
        if up is not None
    ]


def uptime(home, *words):
    return json_lines(home.ok("anna-history", "--uptime", *words, "--json"))


def rows(home):
    with closing(sqlite3.connect(home.state / "history.db")) as db:
        return db.execute("SELECT count(*) FROM spans").fetchone()[0]


def test_uptime_counts_blips_and_not_the_time_that_anna_was_off(home):
    day = [True] * 500 + [False] + [True] * 490 + [False] * 4 + [None] * 300 + [False] * 5
    give_round(home, spans=minutes("wiki", day) + minutes("nas", [True] * 5000))
    assert home.ok("anna-history", "--uptime") == "nas  100%  no outage\nwiki  99%  2 outages\n"
    assert rows(home) == 6
    assert uptime(home, "wiki", "--since", "2 hours ago") == [{"section": "wiki", "percent": 0, "outages": 1}]
    assert "no check wkii" in home.refused("anna-history", "--uptime", "wkii")
    days = json.loads(home.ok("anna-history", "plots", stdin="[]"))["uptime"]["nas"]["days"]
    assert days == [None] * 26 + [100] * 4


def test_spans_that_come_twice_count_once(home):
    chance = random.Random(11)
    truth = {f"site{number}": chance.choices([True, False, None], [8, 1, 1], k=200) for number in range(20)}
    given = []
    for name, states in truth.items():
        spans = minutes(name, states)
        for start in range(0, len(spans), 10):
            given += spans[max(0, start - chance.randrange(15)) : start + 10]
    give_round(home, spans=given)
    give_round(home, spans=given)
    for found in uptime(home):
        seen = "".join("u" if up else "d" for up in truth.pop(found["section"]) if up is not None)
        assert found["percent"] == pytest.approx(100 * seen.count("u") / len(seen), abs=0.002)
        assert found["outages"] == len(seen.replace("u", " ").split())
    assert truth == {}


def test_a_history_from_before_uptime_goes_on_and_lists_an_open_fault_once(home):
    fault = {
        "section": "dock",
        "id": "docker:jellyfin",
        "host": "dock",
        "text": "down",
        "began": "2026-11-20",
    }
    give_round(home, faults=[fault | {"key": "old"}])
    with closing(sqlite3.connect(home.state / "history.db")) as db:
        db.execute("DROP TABLE spans")
    other = fault | {"key": "other", "section": "wiki", "id": "x", "host": "wiki.lan"}
    give_round(home, faults=[fault | {"key": "new"}, other], spans=minutes("dock", [False]))
    assert uptime(home) == [{"section": "dock", "percent": 0, "outages": 1}]
    for wanted in "jellyfin", "Dock", "dock.lan":
        assert home.ok("anna-history", "faults", wanted) == "2026-11-20 00:00 to now  dock  down\n"


def measured(thing, percent, **fields):
    return {
        "mark": "OK",
        "text": "x",
        "section": "nas",
        "id": thing,
        "metrics": {"used_percent": percent},
    } | fields


def test_an_odd_date_does_not_cost_the_round_and_a_series_follows_its_thing(home):
    changes = [{"ts": "Mon Jan 4 07:55:01 UTC 2027", "text": "odd"}, {"ts": "2026-11-26", "text": "rebooted"}]
    give_round(home, findings=[measured("sda", 40, changes=changes, host="box")])
    home.now += timedelta(hours=1)
    give_round(home, findings=[measured("serial", 41, was="sda")])
    assert home.ok("anna-history") == "nas  serial  used_percent  41  (40 to 41)\n"
    assert home.ok("anna-history", "changes", "nas") == "2026-11-26 00:00  box  rebooted\n"


def test_a_forecast_ends_only_when_the_disk_has_room(home):
    def measure(days, percent):
        home.now += timedelta(days)
        give_round(home, findings=[measured("tank", percent)] if percent else [])
        return section(home, "forecast")[0]

    write_check(home, "nas", "OK fine")
    points = [measured("tank", 98 - back / 12) | {"ts": NOW.timestamp() - 3600 * back} for back in range(240)]
    home.ok("anna-history", "add", stdin="\n".join(map(json.dumps, points)))
    assert section(home, "forecast")[0].startswith("⛔ tank on nas is full in about")
    assert [measure(days, 100) for days in (1, 20)] == ["⛔ tank on nas is 100% full"] * 2
    assert measure(4, None).endswith("has not been measured since 2026-12-17 (unverified)")
    assert [measure(1, 97)[0], measure(1, 60)] == ["⛔", "OK forecast: nothing will be full soon"]
