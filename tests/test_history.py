"""anna-history and its forecast."""

import json
import random
import re
from datetime import UTC, datetime, timedelta

import pytest

from support.checks import disk_at, finding, json_lines, section, write_check

NOW = datetime(2026, 11, 26, 12, tzinfo=UTC)
HOURS = 21 * 24


@pytest.fixture
def home(home):
    disk_at(home, 41)
    home.now = NOW
    return home


def add(home, series, step=timedelta(hours=1)):
    """Each list of values ends now."""
    lines = [
        json.dumps(
            {
                "ts": (NOW - back * step).isoformat(),
                "section": "nas",
                "id": name,
                "metrics": {"used_percent": value},
            }
        )
        for name, values in series.items()
        for back, value in enumerate(reversed(values))
    ]
    return home.ok("anna-history", "add", stdin="\n".join(lines))


def stored(home):
    return {series["id"]: series for series in json_lines(home.ok("anna-history", "--json"))}


def steady(days_left, rate=1.5):
    return [100 - rate * (days_left + back / 24) for back in reversed(range(HOURS))]


def test_what_fills_within_14_days_is_a_warning_and_within_2_a_fault(home):
    add(home, {"tank": steady(9), "fast": steady(1.6), "slow": steady(30)})
    assert section(home, "forecast") == [
        "⛔ fast on nas is full in about 2 days",
        "⚠ tank on nas is full in about 9 days",
    ]
    assert stored(home)["slow"]["full_in_days"] == pytest.approx(30, abs=1)


def test_a_clean_up_ends_the_forecast_at_once(home):
    add(home, {"emptied": [*steady(1.6), 30], "trimmed": [*steady(1.6), 90]})
    add(home, {"a runaway log": [*[30] * HOURS, *range(30, 97, 3), 30]})
    assert section(home, "forecast") == ["OK forecast: nothing will be full soon"]


def test_a_sawtooth_a_copy_or_noise_is_no_trend_and_growth_beneath_them_is(home):
    chance, calm, filling = random.Random(5), {}, {}
    for number in range(20):
        level, tooth, copied_at = (
            chance.uniform(50, 75),
            chance.uniform(3, 15),
            chance.randint(HOURS - 60, HOURS - 2),
        )
        shapes = {
            "noise": [chance.gauss(0, 0.1) for _ in range(HOURS)],
            "nightly": [tooth * ((hour + number) % 24) / 24 for hour in range(HOURS)],
            "weekly": [tooth * ((hour + 7 * number) % 168) / 168 for hour in range(HOURS)],
            "copy": [tooth if hour >= copied_at else 0 for hour in range(HOURS)],
        }
        calm |= {f"{name}{number}": [level + value for value in shape] for name, shape in shapes.items()}
        growth = steady(chance.uniform(3, 7), chance.uniform(1, 3))
        filling[f"filling{number}"] = [a + b - tooth for a, b in zip(growth, shapes["nightly"], strict=True)]
    add(home, calm | filling)
    foreseen = {name for name, series in stored(home).items() if (series["full_in_days"] or 99) <= 14}
    assert foreseen == set(filling)


@pytest.mark.slow
def test_years_of_points_are_thinned_and_the_latest_are_kept_whole(home):
    values = [number % 50 for number in range(200_000)]
    assert add(home, {"tank": values}, timedelta(minutes=15)) == "added 200000 points to 1 series\n"
    points = stored(home)["tank"]["points"]
    assert len(points) < 2500 and points[0][0] < "2021-04"
    assert [value for _, value in points[-200:]] == values[-200:]


def test_a_bad_line_adds_nothing_and_a_role_may_only_read(home):
    good = json.dumps({"ts": NOW.isoformat(), "section": "nas", "id": "tank", "metrics": {"load": 1}})
    assert "line 2" in home.refused("anna-history", "add", stdin=f'{good}\n{{"ts": "soon"}}')
    assert "bot role" in home.refused("anna-history", "add", stdin=good, env={"ANNA_ROLE": "bot"})
    assert stored(home) == {}
    home.ok("anna-history", "add", stdin=f"\ufeff{good}\r\n\r\n")
    assert home.ok("anna-history", "nas", env={"ANNA_ROLE": "bot"}) == "nas  tank  load  1  (1 to 1)\n"
    assert "there is of: nas" in home.refused("anna-history", "nsa")


def test_in_a_terminal_a_series_has_a_sparkline(home):
    add(home, {"tank": steady(9)})
    shown = home.ok("script", "-qc", str(home.start("anna-history").args[0]), "/dev/null")
    assert re.match("▁+[▂-▇]+█+ +nas  tank", shown)


@pytest.mark.slow
def test_each_round_keeps_its_metrics_and_its_faults(home):
    for mark, percent in ("OK", 40), ("⛔", 97), ("OK", 50):
        write_check(
            home,
            "nas",
            finding(mark, f"tank is {percent}% full", id="tank", metrics={"used_percent": percent}),
        )
        home.now += timedelta(hours=1)
        home.ok("anna-watch")
    assert [value for _, value in stored(home)["tank"]["points"]] == [40, 97, 50]
    assert (
        home.ok("anna-history", "faults") == "2026-11-26 14:00 to 2026-11-26 15:00  nas  tank is 97% full\n"
    )
