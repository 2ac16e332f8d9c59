import json
from datetime import date, timedelta

FIELDS = ["now", "last_active", "gap_now", "typical", "today", "by_weekday", "asked_today"]


def write_day(home, day, *lines):
    entries = [{"ts": f"{day}T{at}:00+00:00", "from": source, "text": text} for at, source, text in lines]
    entries = [entry | {"sid": "s1"} if entry["from"] == "session" else entry for entry in entries]
    home.write(home.state / f"stream/{day}.jsonl", "".join(json.dumps(entry) + "\n" for entry in entries))


def test_two_weeks_of_habits(home):
    home.configure(anna={"user": "Sam"})
    by_scripts = [
        ("00:30", "session", "Sam: /anna-wrapup overnight"),
        ("03:00", "session", "Sam: [relay 1 from the bot] x"),
        ("04:00", "anna-run", "morning exit=0"),
    ]
    for offset in range(20):
        day = date(2026, 11, 4) - timedelta(offset)
        hours = ["19", "20", "21"] if day.weekday() in (1, 2, 5) else ["07", "08", "09"]
        write_day(home, day, *by_scripts, *((f"{hour}:15", "bot", "Sam: hello") for hour in hours))
    write_day(home, "2026-11-05", ("08:12", "session", "Sam: hello"), ("08:13", "session", "Anna: hello"))
    assert home.ok("anna-rhythm", "--days", "14", at="2026-11-05 08:30").splitlines() == [
        "rhythm (stream 2026-10-23..2026-11-05, 14 observed days, Sam's messages, UTC; "
        "window = hours with messages on ≥30% of that weekday's days)",
        "now: Thu 2026-11-05 08:30",
        "last_active: Thu 2026-11-05 08:12 (session)",
        "gap_now: 0 h 18 min",
        "typical: 07–10, 19–22",
        "today: Thu 07–10 (n=2)",
        "by_weekday: Mon 07–10 (n=2); Tue 19–22 (n=2); Wed 19–22 (n=2); Thu 07–10 (n=2); "
        "Fri 07–10 (n=2); Sat 19–22 (n=2); Sun 07–10 (n=2)",
        "asked_today: no",
    ]
    strict = json.loads(home.ok("anna-rhythm", "--json", "--min-share", "0.9", at="2026-11-05 08:30"))
    assert strict["typical"] == "none"


def test_an_empty_history_still_has_every_field(home):
    assert [line.partition(":")[0] for line in home.ok("anna-rhythm").splitlines()[1:]] == FIELDS
    assert set(FIELDS) <= set(json.loads(home.ok("anna-rhythm", "--json")))


def test_hours_and_days_are_the_users_own(home):
    home.configure(anna={"timezone": "Asia/Tokyo"})
    home.hook("anna-stream", "hook", hook_event_name="UserPromptSubmit", prompt="hi", at="2026-11-05 07:10")
    home.ok(
        "anna-stream", "add", "--from", "curiosity", "why?", env={"ANNA_HEADLESS": "1"}, at="2026-11-05 07:20"
    )
    today = json.loads(home.ok("anna-rhythm", "--json", at="2026-11-05 23:00"))
    assert (today["today"], today["asked_today"]) == ("Thu 07–08 (n=1)", True)
    assert "asked_today: no" in home.ok("anna-rhythm", at="2026-11-06 00:10")


def test_a_range_that_makes_no_sense_is_refused(home):
    for args in ["--days", "0"], ["--days", "99999999999"], ["--min-share", "30"], ["--min-share", "nan"]:
        assert "--days" in home.refused("anna-rhythm", *args)
