"""anna-clock: what is put on the clock fires once, on time or saying that it is late."""

import json
import os
import random
import re
import resource
import signal
from datetime import date, timedelta

import pytest

from support.disk import SmallDisk
from support.home import wait_for
from support.model import stand_in

THURSDAY = "2026-11-05 08:30"


@pytest.fixture(autouse=True)
def thursday_in_berlin(home):
    home.configure(anna={"timezone": "Europe/Berlin"})
    home.env["TZ"] = "America/Los_Angeles"
    home.now = THURSDAY


def add(home, *args, **options):
    return home.ok("anna-clock", "add", *args, **options).split()[1][1:]


def tick(home, at):
    return home.ok("anna-clock", "tick", at=at)


def month(home, name="2026-11"):
    return home.record / f"clock/{name}.md"


def plant(home, *lines):
    """Write a month file by hand, which is quicker than adding."""
    home.write(month(home), "".join(f"- [ ] 2026-11-{line}\n" for line in lines))


def due_times(home):
    return [line[6:22] for line in home.ok("anna-clock", "list").splitlines()]


def status(home, at=None):
    return json.loads(home.ok("anna-clock", "status", at=at))


def reports(home):
    return sorted((home.record / "journal/handoffs").glob("*.md"))


def test_a_ping_from_add_to_phone(home, telegram):
    home.write(home.record / "notes.md", "not the clock's")
    out = home.ok("anna-clock", "add", "tomorrow 09:00", "--ping", "Check the backup finished")
    item = re.fullmatch(r"added #([0-9a-f]{4}) 2026-11-06 09:00 ping: Check the backup finished\n", out)[1]
    tail = "Check the backup finished (added 2026-11-05 by session)"
    assert month(home).read_text() == f"- [ ] 2026-11-06 09:00 ping #{item} {tail}\n"
    assert home.git("ls-files") == "clock/2026-11.md\n"
    assert home.stream()[0]["text"] == out.strip()
    assert home.ok("anna-clock", "due") == ""
    assert home.ok("anna-clock", "due", at="2026-11-06 07:00") == f"#{item} 2026-11-06 09:00 ping {tail}\n"

    tick(home, "2026-11-06 08:59")
    assert telegram.texts == []
    tick(home, "2026-11-06 09:00")
    tick(home, "2026-11-06 09:05")
    assert telegram.texts == ["Check the backup finished"]
    assert month(home).read_text() == f"- [x] 2026-11-06 09:00 ping #{item} {tail} — fired 2026-11-06 09:00\n"
    assert home.stream()[-1]["from"] == f"clock #{item} → Telegram"
    assert home.git("status", "--porcelain") == "?? notes.md\n"


def test_notes_are_listed_done_and_cancelled_and_never_fire(home, telegram):
    later = add(home, "2026-12-21", "Renew", "the", "domain", env={"ANNA_CLOCK_BY": "bot"})
    sooner = add(home, "+3d", "Water the plants")
    lines = [
        f"#{sooner} 2026-11-08 --:-- note Water the plants (added 2026-11-05 by session)",
        f"#{later} 2026-12-21 --:-- note Renew the domain (added 2026-11-05 by bot)",
    ]
    tick(home, "2027-01-01 09:00")
    assert home.ok("anna-clock", "list").splitlines() == lines and not telegram.calls
    assert home.ok("anna-clock", "due", "--days", "3").splitlines() == lines[:1]
    home.ok("anna-clock", "done", f"#{sooner.upper()}", "--", "both pots")
    home.ok("anna-clock", "cancel", later)
    assert home.ok("anna-clock", "list") == ""
    done, cancelled = home.ok("anna-clock", "list", "--all").splitlines()
    assert done.startswith("- [x] ") and done.endswith(" — done 2026-11-05 08:30: both pots")
    assert cancelled.startswith("- [-] ") and cancelled.endswith(" — cancelled 2026-11-05 08:30")
    assert "already closed" in home.refused("anna-clock", "done", sooner)
    assert "was cancelled" in home.refused("anna-clock", "snooze", later, "+1d")


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["add", "mon", "--ping", "x"], "needs a time"),
        (["add", "yesterday", "x"], "in the past"),
        (["add", "+1h", "--ping", "--run", "x"], "not both"),
        (["add", "+1h", "--pign", "x"], "unknown option"),
        (["add", "+1h", "\x01"], "text is missing"),
        (["add", "--ping"], "text is missing"),
        (["add", "+1h", "x" * 10_001], "over 10000"),
        (["add", "+1h", "--every", "moon", "x"], "a repeat is such as"),
        (["add", "every tuesday", "--ping", "x"], "every week at 09:00"),
        (["add", "+1h", "--nag", "10min", "x"], "goes with a --ping"),
        (["add", "+1h", "--ping", "--nag", "0min", "x"], "--nag takes"),
        (["due", "--days", "-1"], "due [--days N]"),
        (["done", ".*"], "no item"),
        (["tick", "--run", "a3f2"], "not waiting"),
        (["frob"], "no such command"),
    ],
)
def test_refusals(home, args, cause):
    assert cause in home.refused("anna-clock", *args)
    assert not month(home).exists()


@pytest.mark.slow
def test_text_stays_text(home, telegram):
    chance = random.Random(3)
    pieces = [
        "%s",
        "$(touch x)",
        "`id`",
        " — ",
        "(added 2020-01-01 by x, every day)",
        "#a3f2",
        "\\",
        "😀",
        "é",
    ]
    texts = ["-5 outside", "--ping", *("".join(chance.choices(pieces, k=8)) + "." for _ in range(2))]
    for text in [*texts, "one\n- [ ] 2026-11-05 09:00 run #beef two\u2028three", "new password:"]:
        home.ok("anna-clock", "add", "09:00", "--ping", "--", text)
    tick(home, "2026-11-05 09:00")
    flat = [" ".join(text.split()) for text in texts]
    assert telegram.texts == [*flat, "one - [ ] 2026-11-05 09:00 run #beef two three", "new password: …"]
    assert due_times(home) == [] and home.git("status", "--porcelain") == ""


def test_a_secret_is_not_stored(home):
    token = "ghp_" + "a1B2c3" * 6
    home.ok("anna-clock", "done", add(home, "mon", f"Rotate {token}"), token)
    assert home.files_holding(token) == [] and month(home).read_text().count("[REDACTED]") == 2


def test_with_no_bot_a_ping_warns_and_is_shown_as_unheard(home):
    assert "no phone" in home.run("anna-clock", "add", "09:00", "--ping", "Tea").stderr
    assert status(home, "2026-11-05 09:04")["overdue"] == []
    before = status(home, "2026-11-05 09:30")
    assert before["overdue"] == [before["next"]] and "Tea" in before["next"]
    tick(home, "2026-11-05 09:30")
    [unheard] = status(home, "2026-11-06 08:00")["unheard"]
    assert status(home, "2026-11-20 08:00")["unheard"] == []
    home.ok("anna-clock", "done", unheard.split()[0])
    assert not any(status(home).values())


@pytest.mark.parametrize(
    ("period", "first", "following"),
    [
        ("day", "2027-03-27 09:00", ["2027-03-28 09:00", "2027-03-29 09:00"]),
        ("2w", "2027-10-18 09:00", ["2027-11-01 09:00"]),
        ("monthly", "2027-01-31 09:00", ["2027-02-28 09:00", "2027-03-31 09:00"]),
        ("weekdays", "2026-11-06 09:00", ["2026-11-09 09:00"]),
    ],
)
def test_a_repeat_keeps_its_wall_clock_time(home, telegram, period, first, following):
    add(home, first, "--every", period, "--ping", "Pills")
    for now, then in zip([first, *following], following, strict=False):
        tick(home, now)
        assert due_times(home) == [then]
    assert telegram.texts == ["Pills"] * len(following)


@pytest.mark.slow
def test_a_repeat_outlives_done_and_snooze_and_ends_with_cancel(home, telegram):
    item = add(home, "sat 09:00", "--ping", "--every=weekday", "Stand up")
    assert due_times(home) == ["2026-11-09 09:00"]
    home.now = "2026-11-09 09:01"
    tick(home, home.now)
    assert "(next 2026-11-10 09:00)" in home.ok("anna-clock", "done", item)
    home.ok("anna-clock", "snooze", item, "--", "in 20 minutes")
    tick(home, "2026-11-09 09:25")
    assert telegram.texts == ["Stand up"] * 2 and due_times(home) == ["2026-11-10 09:00"]
    home.ok("anna-clock", "cancel", item)
    assert due_times(home) == []


def test_a_repeating_note_comes_back_when_it_is_done(home):
    item = add(home, "today", "--every", "week", "Bins")
    home.ok("anna-clock", "done", item, at="2026-11-20 10:00")
    assert due_times(home) == ["2026-11-26 --:--"]


def test_snooze_moves_an_item_or_brings_it_back(home, telegram):
    plant(home, "05 23:00 ping #a3f2 Call")
    assert "already over" in home.refused("anna-clock", "snooze", "a3f2", "today", at="2026-11-05 23:30")
    assert (
        home.ok("anna-clock", "snooze", "a3f2", "dec", "1") == "snoozed #a3f2 2026-12-01 23:00 ping: Call\n"
    )
    tick(home, "2026-12-01 23:00")
    home.ok("anna-clock", "snooze", "a3f2", "+10min", at="2026-12-01 23:02")
    tick(home, "2026-12-01 23:15")
    assert telegram.texts == ["Call", "Call"]
    assert [message["disable_notification"] for message in telegram.sent] == [False, False]


def test_a_ping_in_the_repeated_hour_waits_for_its_second_pass(home, telegram):
    add(home, "+20min", "--ping", "Oven", at="2026-10-25T02:50+02:00")
    tick(home, "2026-10-25T02:55+02:00")
    assert telegram.texts == []
    tick(home, "2026-10-25T02:10+01:00")
    assert telegram.texts == ["Oven"]


@pytest.mark.slow
def test_parallel_adds_and_ticks_fire_each_reminder_once(home, telegram):
    children = []
    for number in range(6):
        children += [home.start("anna-clock", "add", "now", "--ping", f"ping {number}")]
        children += [home.start("anna-clock", "tick", at="2026-11-05 08:45")]
    assert [(child.communicate()[1], child.returncode) for child in children] == [("", 0)] * 12
    tick(home, "2026-11-05 08:50")
    assert sorted(telegram.texts) == [f"ping {number}" for number in range(6)]
    assert month(home).read_text().count("- [x]") == 6 and home.git("status", "--porcelain") == ""


def test_a_ping_outlasts_hours_without_telegram(home, telegram):
    plant(home, "05 09:00 ping #a3f2 Dentist")
    telegram.outage = 502
    tick(home, "2026-11-05 09:00")
    telegram.outage = None
    tick(home, "2026-11-05 13:00")
    assert telegram.texts == ["Dentist (late: was due 2026-11-05 09:00)"]


@pytest.mark.slow
def test_after_three_days_off_all_arrives_and_runs_take_turns(home, telegram):
    log = home.base / "claude.log"
    answer = json.dumps({"result": "ok"})
    stand_in(home, f"(echo in; cat; echo; sleep 0.2; echo out) >>{log}; echo '{answer}'")
    daily = "(added 2026-11-01 by session, every day from 2026-11-05 10:00)"
    pings = ["05 09:00 ping #0001 One", f"05 10:00 ping #0002 Daily {daily}", "07 09:00 ping #0003 Two"]
    plant(home, *pings, "06 09:00 run #0005 second", "05 09:00 run #0004 -first 100% $(id)")
    tick(home, "2026-11-08 12:00")
    tick(home, "2026-11-08 12:00")
    wait_for(lambda: len(reports(home)) == 2 and not home.processes())
    assert [text.partition(" (late: was due ")[0] for text in telegram.texts] == ["One", "Daily", "Two"]
    assert all("(late: " in text for text in telegram.texts) and due_times(home) == ["2026-11-09 10:00"]
    first, second = (
        f'"{task} (late: was due 2026-11-0{day} 09:00)"'
        for day, task in [(5, "-first 100% $(id)"), (6, "second")]
    )
    assert re.findall(r'(?m)^(?:in|out|".*)$', log.read_text()) == ["in", first, "out", "in", second, "out"]
    assert [file.name for file in reports(home)] == ["2026-11-08-clock-0004.md", "2026-11-08-clock-0005.md"]
    assert "clock-0005 exit=0" in (home.state / "anna-run.log").read_text()
    assert home.git("status", "--porcelain") == ""


def test_a_run_that_dies_is_told_of_and_never_started_again(home, telegram):
    log = home.base / "claude.log"
    stand_in(home, f"echo started >>{log}; exec sleep 600")
    plant(home, "05 09:00 run #a3f2 Look at the disks", "05 09:01 run #b000 Wait")
    tick(home, "2026-11-05 09:00")
    wait_for(log.exists)
    tick(home, "2026-11-05 09:20")
    assert telegram.texts == [] and status(home, "2026-11-05 09:20")["overdue"] == []
    home.ok("anna-clock", "cancel", "b000")
    for pid in sorted(home.processes()):
        os.kill(pid, signal.SIGKILL)
    wait_for(lambda: not home.processes())
    tick(home, "2026-11-05 09:25")
    tick(home, "2026-11-05 09:30")
    [told] = telegram.texts
    assert "#a3f2" in told and "no report" in told and "Look at the disks" in told
    assert log.read_text() == "started\n" and "; no report\n" in month(home).read_text()


@pytest.mark.parametrize("fate", ["started", "cancelled"])
def test_a_merge_that_brings_back_a_closed_run_does_not_start_it(home, telegram, fate):
    stand_in(home, """echo '{"result": "ok"}'""")
    item = add(home, "09:00", "--run", "--every", "day", "Prune")
    home.git("switch", "--create", "elsewhere")
    note = "- [ ] 2026-11-07 --:-- note #0001 Milk\n"
    home.write(month(home), month(home).read_text() + note)
    home.git("commit", "--all", "-m", "A note")
    home.git("switch", "-")
    if fate == "cancelled":
        home.ok("anna-clock", "cancel", item)
    tick(home, "2026-11-05 09:00")
    wait_for(lambda: not home.processes())
    home.git("merge", "elsewhere")
    assert "2026-11-05 09:00" in due_times(home)

    tick(home, "2026-11-05 10:00")
    wait_for(lambda: not home.processes())
    assert len(reports(home)) == (fate == "started")
    assert due_times(home) == (["2026-11-06 09:00"] if fate == "started" else []) + ["2026-11-07 --:--"]
    assert "skipped 2026-11-05 10:00: a copy of a closed run" in month(home).read_text()


@pytest.mark.parametrize(("later", "due"), [([], ["2026-11-06 09:00"]), (["- [-] 2026-11-06"], [])])
def test_a_repeat_outlives_a_skipped_run_unless_it_was_cancelled(home, later, due):
    rest = "09:00 run #a3f2 Prune (added 2026-11-01 by session, every day from 2026-11-05 09:00)\n"
    starts = ["- [x] 2026-11-05", "- [ ] 2026-11-05", *later]
    home.write(month(home), "".join(f"{start} {rest}" for start in starts))
    tick(home, "2026-11-05 09:00")
    assert due_times(home) == due and "started" not in month(home).read_text()


def test_a_run_whose_unit_never_starts_is_told_of(home, telegram):
    home.executable(home.programs / "systemd-run", f'echo "$@" >>{home.base}/units')
    plant(home, "05 09:00 run #a3f2 Task")
    for at in "09:00", "09:01", "09:05":
        assert telegram.texts == []
        tick(home, f"2026-11-05 {at}")
    [unit] = (home.base / "units").read_text().splitlines()
    assert "--unit=anna-clock-run-a3f2" in unit and "no report" in telegram.texts[0]


def test_a_tick_killed_while_sending_is_finished_by_the_next(home, telegram):
    add(home, "09:00", "--every", "month", "--ping", "Rent")
    telegram.faults["sendMessage"] = ["hang"]
    child = home.start("anna-clock", "tick", at="2026-11-05 09:00")
    wait_for(lambda: telegram.calls)
    for pid in sorted(home.processes()):
        os.kill(pid, signal.SIGKILL)
    child.communicate()
    unclosed = month(home).read_text()
    tick(home, "2026-11-05 09:05")
    home.write(month(home), unclosed)  # as if killed again, between the two months' files
    tick(home, "2026-11-05 09:10")
    assert telegram.texts == ["Rent (this may be a repeat)"] and due_times(home) == ["2026-12-05 09:00"]


def test_a_full_disk_loses_nothing_and_holds_back_no_ping(home, telegram):
    plant(home, "05 09:00 ping #0001 One", "05 09:00 ping #0002 Two", f"30 --:-- note #0003 {'x' * 9000}")
    before = month(home).read_text()
    home.ok("anna-notify", "--status")
    full = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (8192, 8192))}
    assert "too large" in home.refused("anna-clock", "add", "mon", "More", **full)
    assert home.run("anna-clock", "tick", at="2026-11-05 09:00", **full).returncode == 1
    assert month(home).read_text() == before and list(month(home).parent.iterdir()) == [month(home)]
    assert telegram.texts == ["One", "Two"]
    tick(home, "2026-11-05 09:05")
    assert telegram.texts == ["One", "Two"] and due_times(home) == ["2026-11-30 --:--"]


def test_a_commit_that_failed_is_made_by_the_next_tick(home):
    broken_git = home.executable(home.programs / "git", "echo 'fatal: no' >&2; exit 1")
    result = home.run("anna-clock", "add", "mon", "Note")
    assert result.returncode == 0 and "saved" in result.stderr
    broken_git.unlink()
    tick(home, THURSDAY)
    assert home.git("ls-files") == "clock/2026-11.md\n"


def test_bad_lines_are_kept_and_reported_once_while_good_ones_fire(home, telegram):
    twice = "- [ ] 2026-11-05 09:00 ping #0001 On both sides (added 2026-11-01 by session)"
    bad = [
        "<<<<<<< HEAD",
        "=======",
        "- [ ] 2026-11-31 09:00 ping #0002 No such day",
        "- [ ] 2026-11-05 --:-- ping #0003 No time",
        "- [ ] 2026-11-05 09:00 ping #0004 x (added 2026-11-01 by me, every now and then)",
        "- [ ] 2026-11-05 09:0",
    ]
    typed = "* [ ] 2026-11-05 9:00 Ping #A3F2 Typed by hand  "
    home.write(
        month(home), "\r\n".join(["\ufeff# November", "", bad[0], twice, bad[1], twice, typed, *bad[2:]])
    )
    tick(home, "2026-11-05 09:00")
    add(home, "mon", "New")
    tick(home, "2026-11-05 09:05")
    *pings, report = telegram.texts
    assert pings == ["On both sides", "Typed by hand"] and "clock/2026-11.md:3: <<<<<<< HEAD" in report
    assert set(bad) < set(month(home).read_text().splitlines())
    assert [place.partition(": ")[2] for place in status(home)["bad_lines"]] == bad
    listing = home.run("anna-clock", "list")
    assert (len(listing.stdout.splitlines()), len(listing.stderr.splitlines())) == (1, len(bad))


def test_no_mangled_line_is_lost_or_passed_over_in_silence(home):
    chance, lines = random.Random(4), []
    for number in range(400):
        due = date(2026, 11, 6) + timedelta(number % 20)
        line = list(
            f"- [ ] {due} 09:00 ping #{number:04x} t (added 2026-11-01 by x, every day from {due} 09:00)"
        )
        line[chance.randrange(len(line))] = chance.choice(["", "9", "0", " ", ":", "é", "\0", "("])
        lines.append("".join(line))
    home.write(month(home), "\n".join(lines))
    add(home, "mon", "New")
    assert month(home).read_text().splitlines()[:-1] == lines
    assert len(due_times(home)) + len(status(home)["bad_lines"]) == len(lines) + 1


def test_a_typo_in_the_config_stops_no_ping(home, telegram):
    add(home, "09:00", "--every", "day", "--ping", "Tea")
    home.write(home.config_file, home.config_file.read_text() + "[notify\n")
    assert "anna.toml" in home.refused("anna-clock", "list")
    tick(home, "2026-11-05 09:00")
    tick(home, "2026-11-05 09:05")
    assert ["anna.toml" in text for text in telegram.texts] == [True, False] and telegram.texts[1] == "Tea"


def test_done_after_a_snooze_closes_the_snoozed_copy(home, telegram):
    item = add(home, "every day at 9", "--ping", "Pills")
    home.now = "2026-11-05 09:00"
    tick(home, home.now)
    assert "this time only; then every day at 09:00" in home.ok("anna-clock", "snooze", item, "30m")
    home.ok("anna-clock", "done", item)
    assert due_times(home) == ["2026-11-06 09:00"]


def test_snoozing_a_weekly_item_does_not_read_as_a_move_of_the_series(home):
    item = add(home, "every tuesday 7pm", "--ping", "Bins")
    assert "(this time only; then every week at 19:00)" in home.ok("anna-clock", "snooze", item, "wed 8am")


@pytest.mark.slow
def test_a_series_with_several_times_and_a_length_ends_by_itself(home, telegram):
    add(home, "every day at 8am and 8pm for 2 days", "--ping", "Antibiotic")
    fired = []
    while due := due_times(home):
        fired += due
        tick(home, due[0])
    assert fired == ["2026-11-05 20:00", "2026-11-06 08:00", "2026-11-06 20:00", "2026-11-07 08:00"]
    assert telegram.texts == ["Antibiotic"] * 4


def test_an_hourly_ping_fires_in_both_passes_of_the_repeated_hour(home, telegram):
    add(home, "every hour", "--ping", "Stir", at="2026-10-25T01:30+02:00")
    for at in "02:30+02:00", "02:31+02:00", "02:30+01:00", "03:30+01:00":
        tick(home, f"2026-10-25T{at}")
    assert telegram.texts == ["Stir"] * 3


@pytest.mark.slow
def test_edit_changes_the_text_the_time_or_the_series(home):
    item = add(home, "mon and thu at 19:00", "--ping", "Gym")

    def edit(*args):
        return home.ok("anna-clock", "edit", item, *args).partition(" ")[2].partition(" ")[2].strip()

    assert edit("--text", "Swim") == "2026-11-05 19:00 ping: Swim (every week on mon and thu)"
    assert edit("--when", "7am") == "2026-11-09 07:00 ping: Swim (every week on mon and thu)"
    assert edit("--every", "sat and sun") == "2026-11-07 07:00 ping: Swim (every week on sat and sun)"
    assert edit("--when", "every day at 10") == "2026-11-05 10:00 ping: Swim (every day)"
    assert edit("--every", "never", "--when", "dec 1", "--nag", "1h") == "2026-12-01 10:00 ping: Swim"
    assert "goes with" in home.refused("anna-clock", "edit", item, "--tell")
    [listed] = map(json.loads, home.ok("anna-clock", "list", "--json").splitlines())
    assert listed.items() >= {"id": item, "due": "2026-12-01 10:00", "every": "", "nag_min": 60}.items()


@pytest.mark.slow
def test_a_nag_is_bounded_and_silent_in_quiet_hours(home, telegram):
    add(home, "20:30", "--ping", "--nag", "1h", "Lock the shed")
    for hour in range(20, 35):
        tick(home, f"2026-11-{5 + hour // 24:02} {hour % 24:02}:30")
    assert len(telegram.texts) == 13 and "last time" in telegram.texts[-1]
    assert [message["disable_notification"] for message in telegram.sent[:4]] == [False, False, True, True]


def test_many_late_pings_come_as_one_message_that_keeps_quiet_hours(home, telegram):
    plant(home, *(f"06 09:{number:02} ping #{number:04x} Task {number}." for number in range(30)))
    tick(home, "2026-11-09 03:00")
    [message] = telegram.sent
    assert message["disable_notification"] and all(f"Task {n}." in message["text"] for n in range(30))
    assert due_times(home) == []


def test_pings_that_a_full_disk_left_open_do_not_come_again_as_one_message(home, telegram):
    plant(home, *(f"06 09:{number:02} ping #{number:04x} Task {number}." for number in range(5)))
    with SmallDisk(home.record) as disk:
        home.launcher = disk.enter
        disk.fill()
        for moment in "09:02", "11:00":
            home.run("anna-clock", "tick", at=f"2026-11-06 {moment}")
        disk.empty()
        tick(home, "2026-11-06 11:01")
        assert due_times(home) == []
    assert [str(telegram.texts).count(f"Task {number}.") for number in range(5)] == [1] * 5


@pytest.mark.slow
def test_one_tick_under_a_clock_ten_years_ahead_loses_nothing(home, telegram):
    add(home, "every day at 9", "--ping", "Pills")
    add(home, "2026-11-20 10:00", "--ping", "Dentist")
    tick(home, "2036-11-05 12:00")
    tick(home, "2026-11-05 08:45")
    assert due_times(home) == ["2026-11-05 09:00", "2026-11-20 10:00"]
    assert "clock ran ahead" in telegram.texts[-1]
    tick(home, "2026-11-05 09:00")
    assert telegram.texts[-1] == "Pills"


def test_a_misnamed_month_file_is_read_or_named(home, telegram):
    home.write(month(home, "2027-1"), "- [ ] 2027-01-05 09:00 ping #0001 Read\n")
    home.write(month(home, "january"), "- [ ] 2027-01-05 09:00 ping #0002 Named\n")
    tick(home, "2027-01-05 09:00")
    assert telegram.texts[0] == "Read" and "clock/january.md" in telegram.texts[1]


def test_a_typo_in_the_config_with_no_cache_closes_no_ping_unheard(home, telegram):
    plant(home, "05 09:00 ping #a3f2 Tea")
    good = home.config_file.read_text()
    home.write(home.config_file, good.replace("enabled = true", "enabled = tru"))
    tick(home, "2026-11-05 09:00")
    home.write(home.config_file, good)
    tick(home, "2026-11-05 09:01")
    assert "Tea" in telegram.texts and status(home)["unheard"] == []


def test_a_run_that_tells_sends_its_answer_on_a_healthy_day_and_waits_out_a_pause(home, telegram):
    stand_in(home, """echo '{"result": "All is well."}'""")
    add(home, "every day at 9", "--run", "--tell", "Send me the status")
    home.ok("anna-pause")
    tick(home, "2026-11-05 09:30")
    assert due_times(home) == ["2026-11-05 09:00"] and status(home, "2026-11-05 09:30")["overdue"] == []
    home.ok("anna", "resume")
    tick(home, "2026-11-05 09:31")
    wait_for(lambda: "All is well." in telegram.texts)
