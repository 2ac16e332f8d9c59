"""anna-clock: no edit, missing file or kill loses a reminder, or sends one twice."""

import json
import os
import shutil
import signal
import sys

import pytest

from support.home import wait_for

TAIL = "(added 2026-11-01 by session, every day from 2026-11-01 09:00)"
DAILY = f"- [ ] 2026-11-05 09:00 ping #a3f2 Insulin {TAIL}"


@pytest.fixture
def month(home):
    home.now = "2026-11-05 08:30"
    return home.record / "clock/2026-11.md"


def tick(home, at):
    return home.run("anna-clock", "tick", at=f"2026-{at}")


def status(home):
    return json.loads(home.ok("anna-clock", "status"))


@pytest.mark.parametrize("typed", [" 8 units", " — 8 units", " (8 units)", "8 units  "])
def test_words_typed_at_the_end_of_a_line_join_its_text(home, telegram, month, typed):
    home.write(month, f"{DAILY}{typed}\n")
    tick(home, "11-05 09:00")
    tick(home, "11-06 09:00")
    assert telegram.texts == [f"Insulin {typed.strip()}"] * 2


def test_a_repeat_that_an_edit_has_broken_is_reported(home, month):
    edits = [
        ("09:00)", "09:00, 8 units)"),
        ("09:00)", "09:00"),
        ("session, every", "session every"),
        ("(added", "(8 units, added"),
        (TAIL, "(every day)"),
    ]
    home.write(month, "".join(DAILY.replace(*edit) + "\n" for edit in edits))
    assert len(status(home)["bad_lines"]) == len(edits)


def test_brackets_in_a_line_written_by_hand_are_its_text(home, telegram, month):
    home.write(month, "- [ ] 2026-11-05 09:00 ping #a3f2 Tea (added sugar) for two\n")
    tick(home, "11-05 09:00")
    assert telegram.texts == ["Tea (added sugar) for two"]


@pytest.mark.parametrize("damage", ["emptied", "removed", "zeroed", "folder removed"])
def test_a_lost_month_is_told_and_its_reminders_wait(home, telegram, month, damage):
    home.ok("anna-clock", "add", "09:00", "--ping", "Pills")
    month.write_bytes(bytes(80) if damage == "zeroed" else b"")
    if "removed" in damage:
        month.unlink()
    if "folder" in damage:
        month.parent.rmdir()
    tick(home, "11-05 09:00")
    tick(home, "11-05 09:01")
    assert str(telegram.texts).count("⛔ clock/2026-11.md is empty or gone") == 1
    assert "empty or gone" in home.refused("anna-clock", "add", "11:00", "It would overwrite the month")
    home.ok("sh", "-c", status(home)["lost"]["2026-11.md"].split("`")[1])
    tick(home, "11-05 09:02")
    assert telegram.texts.count("Pills") == 1 and status(home)["lost"] == {}


def test_the_checks_do_not_call_a_lost_month_fine(home, month):
    home.ok("anna-clock", "add", "09:00", "Pills")
    month.write_text("")
    findings = home.ok("anna-checks", "clock")
    assert "⛔" in findings and "clock/2026-11.md" in findings and "OK" not in findings


def test_a_month_can_be_emptied_on_purpose(home, month):
    home.ok("anna-clock", "add", "09:00", "Pills")
    month.write_text("")
    home.ok("anna-record", "commit", month)
    home.ok("anna-clock", "add", "11:00", "New")


def test_a_month_that_the_clock_empties_is_not_lost(home, month):
    item = home.ok("anna-clock", "add", "09:00", "Pills").split()[1]
    home.write(home.record / ".git/MERGE_HEAD", home.git("rev-parse", "HEAD"))  # so that nothing is committed
    home.ok("anna-clock", "snooze", item, "dec 3 at the same time")
    assert status(home)["lost"] == {} and "2026-12-03 09:00" in home.ok("anna-clock", "list")


@pytest.mark.parametrize("missing", ["config", "empty config", "secret"])
def test_a_reminder_waits_for_what_has_gone_missing(home, telegram, month, missing):
    home.ok("anna-clock", "add", "09:00", "--ping", "Pills")
    home.ok("anna-notify", "The phone works")
    file = home.secrets / "telegram-ops" if missing == "secret" else home.config_file
    good = file.read_text()
    file.unlink()
    if missing == "empty config":
        home.write(file, "")
    tick(home, "11-05 09:00")
    home.write(file, good)
    tick(home, "11-05 09:30")
    assert telegram.texts.count("Pills") == 1 and status(home)["unheard"] == []


def test_a_tick_killed_while_it_closes_many_late_pings_repeats_none(home, telegram, month):
    lines = [f"- [ ] 2026-11-01 09:{number:02} ping #{number:04x} Task {number}." for number in range(60)]
    home.write(month, "\n".join([*lines, DAILY.replace("11-05 09:00", "11-01 09:20")]))
    # Closing the repeat, a third of the way through, starts anna-when, and that hangs.
    hang = f'case "$3" in --after) touch {home.base}/closing; exec sleep 600;; esac'
    python = home.executable(home.programs / "python3", f'{hang}\nexec {sys.executable} "$@"')
    child = home.start("anna-clock", "tick", at="2026-11-05 12:00")
    wait_for((home.base / "closing").exists)
    for pid in sorted(home.processes()):
        os.kill(pid, signal.SIGKILL)
    child.communicate()
    python.unlink()
    assert 0 < month.read_text().count("[x]") < 60
    tick(home, "11-05 12:01")
    tick(home, "11-05 12:02")
    [message] = telegram.texts
    assert [message.count(f"Task {number}.") for number in range(60)] == [1] * 60 and "Insulin" in message
    assert home.ok("anna-clock", "list").startswith("#a3f2 2026-11-06 09:00")
    assert not (home.state / "clock-sending.json").exists()


def test_a_repeat_that_was_sent_but_not_closed_does_not_stand_for_the_next_days(home, telegram, month):
    """As after a day with a full disk, when the first tick with room is killed."""
    home.write(month, DAILY)
    tick(home, "11-05 09:00")
    home.write(month, DAILY)
    shutil.rmtree(home.record / ".git", ignore_errors=True)
    hang = f'case "$3" in --after) touch {home.base}/closing; exec sleep 600;; esac'
    python = home.executable(home.programs / "python3", f'{hang}\nexec {sys.executable} "$@"')
    child = home.start("anna-clock", "tick", at="2026-11-06 11:00")
    wait_for((home.base / "closing").exists)
    home.close()
    child.communicate()
    python.unlink()
    for minute in "123":
        tick(home, f"11-06 11:0{minute}")
    assert telegram.texts == ["Insulin", "Insulin (late: was due 2026-11-06 09:00)"]


def test_a_new_time_that_reads_two_ways_does_not_move_a_series(home, month):
    home.write(month, f"{DAILY}\n")
    assert "05:30 or 17:30" in home.refused("anna-clock", "edit", "a3f2", "--when", "5:30")


@pytest.mark.parametrize("marker", ['{"at": "2026-11-05T09:30:00+00:00"}', "{}"])
def test_a_run_that_was_due_before_a_restore_is_not_started_unasked(home, telegram, month, marker):
    home.write(month, DAILY.replace("ping", "run") + "\n- [ ] 2026-11-05 08:00 run #0001 Prune\n")
    home.write(home.state / "restored.json", marker)
    tick(home, "11-05 10:00")
    assert ["may have run already" in text for text in telegram.texts] == [True, True]
    assert "started" not in month.read_text() and not (home.state / "restored.json").exists()
    home.ok("anna-clock", "snooze", "0001", "+5min", at="2026-11-05 10:01")
    assert [line[:22] for line in home.ok("anna-clock", "list").splitlines()] == [
        "#0001 2026-11-05 10:06",
        "#a3f2 2026-11-06 09:00",
    ]
