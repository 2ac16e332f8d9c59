import json
import os
import pty
import re

import pytest

from support.checks import disk_at, write_check
from support.home import script

HEADINGS = ["Needs action today", "Watch", "Done since last handoff", "Could not verify"]


@pytest.fixture
def home(home):
    disk_at(home, 41)
    return home


def brief(home, **options):
    """The facts at the top by their label, and the items by their heading."""
    top, *parts = home.ok("anna-brief", **options).split("\n## ")
    assert top.startswith("How I feel: ")
    items = {heading: lines for heading, *lines in (part.strip().split("\n- ") for part in parts)}
    assert list(items) == HEADINGS
    return dict(re.findall(r"(?m)^(.*?): +(.*)", top)) | items


def test_an_empty_home(home):
    found = brief(home)
    assert found["Checks OK"] == "clock, disk"
    assert found["Myself"] == "brain stopped, bot off"
    assert (found["Next"], found["This week"]) == ("nothing on the clock", "no runs")
    assert found["Needs action today"] == found["Could not verify"] == ["nothing"]
    assert any("no timer fires" in item for item in found["Watch"])


def test_each_finding_goes_under_its_heading(home):
    write_check(home, "pool", "⛔ tank is degraded", "⚠ pool is 81% full", "OK scrubbed")
    write_check(home, "router", then="exit 1")
    home.executable(home.record / "senses/ups", "exit 1")
    home.executable(home.record / "senses/rack", """echo '{"severity":3,"sensation":"hot","why":"70 °C"}'""")
    home.write(home.record / "planning/backlog.md", "- **(2020-01-01) Replace the battery:** it beeps\n")
    home.ok("anna-watch", "mute", "pool", "+1d")
    found = brief(home)
    assert found["Needs action today"] == ["⛔ pool: tank is degraded (muted)", "rack: hot (70 °C)"]
    assert "⚠ pool is 81% full" in found["Watch"]
    assert found["Watch"][-1].endswith("days: Replace the battery")
    assert found["Could not verify"] == [
        "⚠ router: the check failed: exit 1 (unverified)",
        "⚠ can't feel ups: exit 1",
    ]


@pytest.mark.slow
def test_the_clock_and_the_weeks_runs(home):
    def add(*args):
        return home.ok("anna-clock", "add", *args, at="2026-11-05 06:00").split()[1]

    note, done, tomorrow = (
        add("today", "water the fig"),
        add("today", "bins"),
        add("fri 9am", "--ping", "call"),
    )
    unheard = add("07:00", "--ping", "pills")
    home.ok("anna-clock", "tick", at="2026-11-05 07:00:30")
    home.ok("anna-clock", "done", done, at="2026-11-05 07:30")
    runs = [
        ("10-20", "morning", 0, 9),
        ("11-04", "evening", 0, 0.5),
        ("11-05", "morning", 0, 0.25),
        ("11-05", "x", 1, 0),
    ]
    ledger = [
        {"ts": f"2026-{day}T04:00:00+00:00", "label": label, "report": f"{label}.md"}
        | {"exit": status, "cost_usd": cost, "failure": "error" if status else ""}
        for day, label, status, cost in runs
    ]
    home.write(home.state / "runs.jsonl", "".join(json.dumps(run) + "\n" for run in ledger) + '{"ts": "20')

    found = brief(home, at="2026-11-05 08:00")

    assert found["Next"] == f"{tomorrow} 2026-11-06 09:00 ping call"
    assert found["This week"] == "3 runs, 1 failed, $0.75"
    assert found["Needs action today"] == [
        f"this reminder was due, but no phone is set up: {unheard} 2026-11-05 07:00 ping pills",
        f"{note} 2026-11-05 note water the fig",
    ]
    assert found["Watch"][-2:] == [found["Next"], "⚠ the x run of Thu 04:00 failed; see x.md"]
    finished, morning = found["Done since last handoff"]
    assert finished.startswith(f"Thu 07:30 done {done}")
    assert morning == "Thu 04:00 morning run: morning.md"


def test_a_ping_that_was_sent_is_done_and_a_dead_bot_needs_action(home, telegram, systemd):
    ping = home.ok("anna-clock", "add", "07:00", "--ping", "pills", at="2026-11-05 06:00").split()[1]
    home.ok("anna-clock", "tick", at="2026-11-05 07:00:30")
    found = brief(home, at="2026-11-05 08:00")
    assert found["Done since last handoff"] == [f"Thu 07:00 sent {ping}: pills"]
    assert found["Myself"] == "brain stopped, bot stopped"
    assert any("anna-tg-direct, is not running" in item for item in found["Needs action today"])


def test_a_long_list_is_cut_but_no_fault_is_left_out(home):
    write_check(home, "many", then="seq -f '⛔ many %g' 15; seq -f '⚠ many %g' 30")
    found = brief(home)
    assert len(found["Needs action today"]) == 15
    assert len(found["Watch"]) == 11 and found["Watch"][-1].startswith("…and ")


def test_a_source_that_fails_costs_only_its_own_part(home):
    (home.state / "runs.jsonl").mkdir(parents=True)
    found = brief(home)
    assert (found["This week"], found["Next"]) == ("unknown", "nothing on the clock")
    assert any("runs.jsonl" in item for item in found["Could not verify"])


@pytest.mark.parametrize(("env", "coloured"), [({}, True), ({"NO_COLOR": "1"}, False)])
def test_colour_on_a_terminal(home, env, coloured):
    ours, theirs = pty.openpty()
    assert home.run("sh", "-c", f'"$0" >{os.ttyname(theirs)}', script("anna-brief"), env=env).returncode == 0
    shown = os.read(ours, 4096)
    os.close(ours)
    os.close(theirs)
    assert b"How I feel:" in shown
    assert (b"\x1b[" in shown) == coloured
