import json
import random

import pytest


def sessions(home, *args):
    return [json.loads(line) for line in home.ok("anna-sessions", "list", "--json", *args).splitlines()]


def test_recording_closes_the_open_session_of_this_project_and_commits_it(home):
    home.ok("anna-sessions", "open", "here", at="2026-11-05 08:00")
    home.ok("anna-sessions", "open", "elsewhere", "--project", "garden", at="2026-11-05 08:10")
    assert home.ok("anna-sessions", "record", "--summary", "Swapped the battery") == "recorded session here\n"
    assert home.ok("anna-sessions", "list").splitlines() == [
        "2026-11-05 08:10  elsewhere  [garden] (open)",
        "2026-11-05 08:00  here  [home] Swapped the battery",
    ]
    assert home.git("ls-files") == "sessions/2026-11/05-080000-here.json\n"


def test_a_resumed_session_keeps_its_record(home):
    home.ok("anna-sessions", "record", "--session-id", "s1", "--summary", "first", "--surprises", "one")
    home.ok("anna-sessions", "open", "s1")
    home.ok("anna-sessions", "record", "--session-id", "s1", "--summary", "second")
    assert [(s["summary"], s["surprises"]) for s in sessions(home)] == [("second", "one")]


def test_update_changes_and_removes_fields(home):
    home.ok("anna-sessions", "record", "--session-id", "s1", "--summary", "first", "--surprises", "one")
    home.ok("anna-sessions", "update", "s1", "--surprises", "", "--open-threads", "password=Xy12345z")
    (session,) = sessions(home)
    assert "surprises" not in session
    assert session["open_threads"] == "password=[REDACTED]"


def test_only_sessions_open_for_a_day_are_closed(home):
    home.ok("anna-sessions", "open", "old", at="2026-11-04 00:30")
    home.ok("anna-sessions", "open", "young", at="2026-11-04 04:15")
    assert home.ok("anna-sessions", "close-stale", at="2026-11-05 01:00") == "closed session old\n"
    assert ["ended_at" in session for session in sessions(home)] == [False, True]


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["record"], "--summary"),
        (["record", "--summary", "x" * 8001], "over 8000"),
        (["record", "--summary", "x", "--ended-at", "teatime"], "ISO 8601"),
        (["record", "--summary", "x", "--session-id", "../../x"], "session id"),
        (["update", "gone", "--summary", "x"], "no session gone"),
        (["fulfill"], "anticipated"),
    ],
)
def test_bad_input_is_refused_and_stores_nothing(home, args, cause):
    assert cause in home.refused("anna-sessions", *args)
    assert sessions(home) == []


def test_a_restricted_role_only_reads(home):
    assert "may not" in home.refused("anna-sessions", "record", "--summary", "x", env={"ANNA_ROLE": "bot"})


def test_a_damaged_record_is_kept_and_reported(home):
    home.ok("anna-sessions", "record", "--summary", "good")
    damaged = home.write(home.record / "sessions/2026-01/01-000000-bad.json", "<<<<<<< HEAD\n")
    result = home.run("anna-sessions", "list")
    assert "good" in result.stdout
    assert damaged.name in result.stderr
    assert damaged.exists()


def test_any_text_comes_back_as_it_went_in(home):
    chance = random.Random(6)
    pieces = ["-", "--x", "\n", '"', "\\", "$(a)", "%s", "é", "日本", "🌙", " ", "{0}"]
    texts = ["-" + "".join(chance.choices(pieces, k=12)) + "." for _ in range(6)]
    for number, text in enumerate(texts):
        home.ok("anna-sessions", "record", f"--summary={text}", f"--started-at=2026-11-0{number + 1}T08:00")
    assert [session["summary"] for session in sessions(home)] == texts[::-1]


def test_of_those_that_began_in_one_second_the_latest_is_listed_first(home):
    for name, second in ("zebra", "00.100"), ("ant", "00.900"), ("moth", "00.500"):
        started = f"--started-at=2026-11-05T08:30:{second}"
        home.ok("anna-sessions", "record", "--session-id", name, "--summary", "Brief", started)
    assert [session["session_id"] for session in sessions(home)] == ["ant", "moth", "zebra"]
    assert [session["session_id"] for session in sessions(home, "--max", "1")] == ["ant"]
