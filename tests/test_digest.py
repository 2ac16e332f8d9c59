"""The morning message."""

import pytest

from support.checks import disk_at, write_check
from support.model import bash

DEGRADED = "⛔ pool: tank is degraded"


@pytest.fixture
def home(home):
    disk_at(home, 41)
    home.use("screen")
    home.ok("anna-record", "init")
    return home


def morning(home, telegram, day="2026-11-05"):
    home.ok("anna-watch", at=f"{day} 07:20")
    for _ in range(2):
        home.ok("anna-digest", at=f"{day} 07:30")
    return telegram.sent[-1]


@pytest.mark.slow
def test_a_good_day_is_one_silent_line_and_a_warning_is_named_once(home, telegram):
    write_check(home, "pool", "⚠ pool: 81% full")
    assert "\n⚠ pool: 81% full" in home.ok("anna-digest", "--print") and telegram.sent == []
    morning(home, telegram)
    quiet = morning(home, telegram, "2026-11-06")
    assert (quiet["text"], quiet["disable_notification"]) == ("Good morning. Nothing new needs action.", True)
    assert len(telegram.sent) == 2


@pytest.mark.slow
def test_it_lists_the_days_notes_and_pings(home, telegram):
    home.now = "2026-11-04 12:00"
    home.ok("anna-clock", "add", "tomorrow", "Water the fig")
    home.ok("anna-clock", "add", "tomorrow 19:00", "--ping", "Bins")
    home.ok("anna-clock", "add", "saturday", "Not yet")
    text = morning(home, telegram)["text"]
    assert "• Water the fig #" in text and "• 19:00 Bins #" in text and "Not yet" not in text


@pytest.mark.slow
def test_a_fault_at_three_makes_two_messages_and_the_second_rings_with_the_advice(home, telegram, model):
    report = f"## Needs action today\n- {DEGRADED} - replace sdb, the spare is in the drawer"
    model.script["Verify first"] = [bash("anna-stream add --from curiosity 'How was the concert?'"), report]
    write_check(home, "pool", DEGRADED)
    home.ok("anna-watch", at="2026-11-05 03:00")
    home.ok("anna-run", "/anna-morning", "morning", at="2026-11-05 04:00")
    morning(home, telegram)
    night, message = telegram.sent
    assert (night["disable_notification"], message["disable_notification"]) == (True, False)
    assert f"\n{DEGRADED} - replace sdb, the spare is in the drawer\n" in message["text"]
    assert message["text"].endswith("How was the concert?")


@pytest.mark.slow
def test_a_stopped_watch_or_a_lost_record_never_passes_for_a_good_day(home, telegram):
    home.ok("anna-watch", at="2026-11-04 07:00")
    assert "The watch has not run since" in home.ok("anna-digest", "--print", at="2026-11-05 07:30")
    home.record.rename(home.base / "gone")
    assert "the record is gone" in home.ok("anna-digest", "--print", at="2026-11-05 07:30")


def test_with_no_time_there_is_no_timer(home):
    assert "anna-digest.timer" in home.ok("anna-units", "list")
    home.configure(notify={"morning": ""})
    assert "anna-digest.timer" not in home.ok("anna-units", "list")
