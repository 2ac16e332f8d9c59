"""anna-alert: events that wait for the watch, heartbeats, and the topic on a real ntfy server."""

import json
from datetime import UTC, datetime, timedelta
from urllib.request import urlopen

import pytest

from support.checks import json_lines, section
from support.ntfy import Ntfy

THURSDAY = datetime(2026, 11, 5, 3, tzinfo=UTC)


def listed(home, **options):
    return {one["id"]: one for one in json_lines(home.ok("anna-alert", "list", "--json", **options))}


def events(finding):
    return [event["text"] for event in finding.get("events", [])]


def watch_looked(home, moment, since, findings=()):
    latest = {"ts": moment.isoformat(), "since": since.isoformat(), "findings": findings, "faults": []}
    home.write(home.state / "watch/round.json", json.dumps(latest))


def test_an_event_is_kept_until_the_watch_has_taken_it(home):
    for words in ["sda DEGRADED"], ["sda DEGRADED"], ["sdb FAULTED"], ["--warn", "resilvering"]:
        home.ok("anna-alert", "raise", "zed", *words)
    home.ok("anna-alert", "raise", "door", "open")
    home.ok("anna-alert", "clear", "door")
    found = listed(home)
    assert (found["zed"]["mark"], events(found["zed"])) == ("⚠", ["zed: sda DEGRADED", "zed: sdb FAULTED"])
    assert (found["door"]["mark"], events(found["door"])) == ("OK", ["door: open"])
    home.ok("anna-alert", "taken", stdin=json.dumps([found[name]["events"][0]["key"] for name in found]))
    assert {name: events(finding) for name, finding in listed(home).items()} == {"zed": ["zed: sdb FAULTED"]}


def test_a_failure_carries_its_text_and_outlasts_the_next_success(home):
    home.now = THURSDAY
    call = "anna-alert beat dump --fail can't reach the database --within 2 h"
    home.ok("anna-alert", "serve", env={"SSH_ORIGINAL_COMMAND": call})
    text = "dump failed on Thu 2026-11-05 03:00: can't reach the database"
    assert listed(home)["beat:dump"].items() >= {"mark": "⛔", "state": "failed", "text": text}.items()
    home.ok("anna-alert", "beat", "dump", at=THURSDAY + timedelta(minutes=5))
    later = listed(home, at=THURSDAY + timedelta(hours=2))["beat:dump"]
    assert (later["mark"], events(later)) == ("OK", [text])


def test_a_heartbeat_on_a_schedule_rests_at_the_weekend(home):
    def mark(days, minutes):
        return listed(home, at=THURSDAY + timedelta(days, minutes=minutes))["beat:dump"]["mark"]

    home.ok("anna-alert", "beat", "dump", "--schedule", "weekdays at 03:00", "--grace", "30min", at=THURSDAY)
    assert [mark(1, 25), mark(1, 35)] == ["OK", "⛔"]
    home.ok("anna-alert", "beat", "dump", at=THURSDAY + timedelta(1, seconds=-20))
    assert [mark(3, 0), mark(4, 25), mark(4, 35)] == ["OK", "OK", "⛔"]
    for words in ["--schedule", "daily"], ["--schedule", "soon"], ["--grace", "1h"], ["stray"]:
        home.refused("anna-alert", "beat", "other", *words)
    assert list(listed(home, at=THURSDAY + timedelta(2))) == ["beat:dump"]


def test_after_downtime_a_heartbeat_gets_one_whole_span_of_grace(home):
    def mark(minutes):
        return listed(home, at=back + timedelta(minutes=minutes))["beat:sync"]["mark"]

    back = THURSDAY + timedelta(hours=3)
    home.ok("anna-alert", "beat", "sync", "--within", "1h", at=THURSDAY)
    watch_looked(home, THURSDAY, since=THURSDAY - timedelta(1))
    assert mark(0) == "⚠"
    watch_looked(home, back + timedelta(minutes=50), since=back + timedelta(minutes=50))
    assert [mark(55), mark(65)] == ["⚠", "⛔"]


def test_downtime_does_not_excuse_a_heartbeat_that_was_already_late(home):
    home.ok("anna-alert", "beat", "sync", "--within", "1h", at=THURSDAY)
    seen = THURSDAY + timedelta(hours=2)
    late = listed(home, at=seen)["beat:sync"] | {"section": "inbound"}
    watch_looked(home, seen, since=THURSDAY - timedelta(1), findings=[late])
    assert listed(home, at=seen + timedelta(hours=3))["beat:sync"]["mark"] == "⛔"


@pytest.fixture
def ntfy(home):
    with Ntfy(home) as server:
        home.write(home.secrets / "ntfy-inbound", f"\ufeff{server.address}\r\n")
        server.send = lambda *texts: [urlopen(server.address, text.encode()).close() for text in texts]
        yield server


def test_the_topic_takes_the_words_of_serve_and_each_message_counts_once(home, ntfy):
    home.configure(watch={"urgent": ["Cellar"]})
    assert section(home, "inbound") == ["OK inbound: nothing is reported"]
    ntfy.send("raise cellar --urgent water's rising", "anna-alert raise door --urgent open\r\n", "Beat dump")
    found = listed(home)
    assert [(one["text"], one.get("urgent")) for one in found.values()][:2] == [
        ("cellar: water's rising", True),
        ("door: open", None),
    ]
    assert found["beat:dump"]["mark"] == "OK"
    home.ok("anna-alert", "clear", "door")
    again = listed(home)
    assert (again["door"]["mark"], events(again["cellar"])) == ("OK", ["cellar: water's rising"])


def test_the_topic_ends_only_what_it_raised_and_says_what_it_cannot_read(home, ntfy):
    home.ok("anna-alert", "raise", "pool", "degraded")
    ntfy.send("raise door open", "beat dump", "raise pool --warn all fine", "the cellar is wet")
    ntfy.send("clear door", "clear dump", "clear pool")
    found = listed(home)
    assert {name: one["mark"] for name, one in found.items()} == {
        "pool": "⛔",
        "beat:dump": "OK",
        "(misread)": "⚠",
        "door": "OK",
    }
    assert "the cellar is wet" in found["(misread)"]["text"]


def test_a_message_sent_while_anna_was_off_counts_from_when_it_was_sent(home, ntfy):
    listed(home)
    ntfy.send("beat sync --within 1h", "raise door open")
    now = datetime.now(UTC)
    watch_looked(home, now, since=now)
    found = listed(home, at=now + timedelta(hours=3))
    assert found["beat:sync"]["state"] == "late" and "(gap)" not in found
    assert datetime.fromisoformat(found["door"]["events"][0]["ts"]) <= now
    assert "may be lost" in events(listed(home, at=now + timedelta(hours=16))["(gap)"])[0]


def test_the_topic_has_the_limits_of_serve(home, ntfy):
    ntfy.send(*(f"raise chatty number {number}" for number in range(45)), "raise other once")
    found = listed(home)
    assert len(events(found["chatty"])) < 45 and "other" in found and found["(limit)"]["mark"] == "⛔"


def test_a_topic_that_cannot_be_read_is_blindness_and_is_never_named(home, ntfy):
    ntfy.send("beat sync --within 1h")
    listed(home)
    home.configure(notify={"ntfy_url": ntfy.address})
    assert "the topic that I send to" in listed(home)["(topic)"]["text"]
    home.configure(notify={"ntfy_url": ""})
    ntfy.stop()
    found = listed(home, at=datetime.now(UTC) + timedelta(hours=2))
    assert [(one["mark"], one["unverified"]) for one in found.values()] == [("⚠", True)] * 2
    assert found["(topic)"]["text"].endswith("Connection refused")
    assert ntfy.address.rpartition("/")[2] not in str(found)
