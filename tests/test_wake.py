import json
import re
from datetime import UTC, datetime, timedelta

import pytest

from support.checks import disk_at, write_check
from support.gate import RESTART, answer, block, refusal
from support.home import wait_for
from support.journal import settle

MODES = {"alive": 5, "collaborative": 4, "deep_work": 3, "reflective": 5}


@pytest.fixture(autouse=True)
def today(home):
    home.now = "2026-11-28 09:00"


def remember(home, day, summary, **fields):
    """Write a session record in its documented format."""
    times = {"started_at": f"2026-11-{day:02}T08:00:00+00:00", "ended_at": f"2026-11-{day:02}T08:30:00+00:00"}
    session = {"session_id": f"s{day}", "summary": summary, "project": "home"} | times | fields
    home.write(home.record / f"sessions/2026-11/{day:02}-080000-s{day}.json", json.dumps(session))


def wake(home, *args, **options):
    """The start-up document, by section."""
    parts = re.split(r"^## (.*)\n", home.ok("anna-wake", "startup", *args, **options), flags=re.MULTILINE)
    return {heading: body.strip() for heading, body in zip(parts[1::2], parts[2::2], strict=True)}


def test_the_document_has_every_part(home):
    home.write(
        home.record / "self/identity.md", "\ufeff# Identity\r\n<!-- a hint -->\r\nI keep the house.\r\n"
    )
    home.write(home.record / "self/values.md", "- Honesty\n\n- Care\n")
    home.write(home.record / "self/desires.md", "".join(f"- Desire {n}\n" for n in range(1, 9)))
    home.write(home.record / "self/steering.md", "- Ask before rebooting\n")
    home.write(home.record / "self/insights.md", "- Sam reads at breakfast\n")
    remember(
        home,
        20,
        "Scrubbed",
        anticipating="disks",
        fulfilled_at="2026-11-21",
        belief_changes="Scrubs are slow",
    )
    remember(home, 21, "Ordered a disk", anticipating="a parcel")
    remember(
        home, 27, "Fitted it", where_left_off="resilver at 40%", open_threads="label it", anticipating="pool"
    )
    document = wake(home)
    assert document["Identity"] == "I keep the house."
    assert document["Last session"].splitlines()[1:] == [
        "What happened: Fitted it",
        "Where you left off: resilver at 40%",
        "Open threads: label it",
        "You anticipated: pool",
    ]
    assert document["Core values"] == "- Honesty\n- Care"
    assert document["Strongest desires"].splitlines() == [f"- Desire {n}" for n in range(1, 6)]
    assert document["Recent insights"] == "- 2026-11-20 Scrubs are slow\n- Sam reads at breakfast"
    assert document["Steering rules"] == "- Ask before rebooting"
    assert "Sat 2026-11-28 09:00" in document["Signals"]
    assert "came true: 1 of 2" in document["Signals"]
    assert re.search("fulfill_latest_anticipation.*\n.*record_session", [*document.values()][-1])
    assert home.ok("anna-sessions", "fulfill") == "came true: pool\n"
    assert "came true: 2 of 3" in wake(home)["Signals"]


def test_each_cue_calls_up_its_own_traces_and_recent_ones_fill_the_rest(home):
    remember(home, 1, "The flood", emotional_tone="frightened")
    remember(home, 2, "Compared greenhouse sensors")
    remember(home, 3, "Wrote the parser", project="Compiler")
    for day in range(10, 20):
        remember(home, day, f"Routine {day}")
    remember(home, 20, "Planned", open_threads="buy greenhouse sensors")
    traces = {mode: wake(home, "--mode", mode, env={"ANNA_PROJECT": ""})["Traces"] for mode in MODES}
    assert {mode: len(text.splitlines()) for mode, text in traces.items()} == MODES
    assert [mode for mode in MODES if "flood" in traces[mode]] == ["alive", "reflective"]
    assert [mode for mode in MODES if "greenhouse" in traces[mode]] == ["collaborative"]
    assert all("Routine 19" in text and "Routine 10" not in text for text in traces.values())
    folder = home.write("compiler/README", "").parent
    assert "parser" in wake(home, "--mode", "deep_work", cwd=folder)["Traces"].splitlines()[0]
    assert "Traces" not in wake(home, "--mode", "standard")
    focused = wake(home, "--project", "compiler")
    assert "Wrote the parser" in focused["Last session"]
    assert "Routine" not in str(focused)


def test_a_limit_cuts_the_longest_parts_and_says_so(home):
    home.write(home.record / "self/identity.md", "I am long. " * 3000)
    remember(home, 27, "Fitted the disk")
    assert len(home.ok("anna-wake", "startup", "--limit", "3000")) <= 3000
    document = wake(home, "--limit", "3000", "--open", "s-new")
    assert "left out" in document["Identity"]
    assert "Fitted the disk" in document["Last session"]
    assert "session_id `s-new`" in document["Before you go"]
    assert "s-new  [home] (open)" in home.ok("anna-sessions", "list")


def test_catchup_covers_a_day_or_the_time_given(home):
    remember(home, 26, "Ordered a disk")
    remember(home, 28, "Fitted it")
    home.ok("anna-stream", "add", "⚠ the pool is degraded", at="2026-11-27 22:00")
    story = home.ok("anna-wake", "catchup")
    assert [words in story for words in ("Ordered", "Fitted it", "degraded", "1 warning")] == [
        False,
        True,
        True,
        True,
    ]
    assert "Ordered" in home.ok("anna-wake", "catchup", "--since", "3 days ago")
    assert "teatime" in home.refused("anna-wake", "catchup", "--since", "teatime")


def test_the_dream_runs_once_for_new_sessions_and_start_up_calls_no_model(home, model):
    home.now = None
    home.ok("anna-record", "init")
    assert "no run" in home.ok("anna-wake", "dream")
    canary = home.write("canary.txt", "the canary sings")
    home.ok("anna-sessions", "record", "--summary", f"Read @{canary} aloud")
    model.script["four wake modes"] = ["## alive\nOnly this one."]
    assert "no narrative for collaborative" in home.refused("anna-wake", "dream")
    assert "Traces" in wake(home)
    model.script["four wake modes"] = ["".join(f"## {mode}\nI dreamt of {mode}.\n" for mode in MODES)]
    home.ok("anna-wake", "dream")
    assert model.saw("aloud")
    assert not model.saw("the canary sings")
    asked = len(model.requests)
    assert "no run" in home.ok("anna-wake", "dream")
    for mode in MODES:
        assert wake(home, "--mode", mode)["Narrative"].endswith(f"> I dreamt of {mode}.")
    assert "Traces" in wake(home, "--project", "garden")
    assert len(model.requests) == asked


def test_a_session_that_ended_unsaved_is_the_last_one_and_the_dream_writes_its_record(home, model):
    home.now = None
    home.ok("anna-sessions", "record", "--summary", "An older session")
    model.script["Mend the gutter"] = ["The bracket is on order."]
    home.ok("anna-launch", "--", "-p", stdin="Mend the gutter")
    settle(home)
    last = wake(home)["Last session"]
    assert "unsaved" in last and "> you: Mend the gutter\n> Anna: The bracket is on order." in last
    name = json.loads(home.ok("anna-sessions", "list", "--json").splitlines()[0])["session_id"]
    dreamt = "".join(f"## {mode}\nI dreamt.\n" for mode in MODES) + f"## session {name}\nOrdered a bracket."
    model.script = {"four wake modes": [dreamt]}
    home.ok("anna-wake", "dream")
    assert "(written by the dream) Ordered a bracket." in home.ok("anna-sessions", "list")
    assert "dream" in wake(home)["Last session"] and "no run" in home.ok("anna-wake", "dream")
    home.ok("anna-sessions", "record", "--summary", "Newer than the dream")
    assert {"Narrative", "Traces"} <= set(wake(home)) and "Newer than the dream" in wake(home)["Traces"]


def test_a_flat_tone_is_no_feeling_and_reflective_has_a_cue_of_its_own(home):
    remember(home, 1, "The flood", emotional_tone="devastated")
    remember(home, 2, "The filing", emotional_tone="Neutral.")
    remember(home, 3, "The lesson", growth_reflection="I assume too much")
    for day in range(10, 20):
        remember(home, day, f"Routine {day}")
    alive, reflective = (wake(home, "--mode", mode)["Traces"] for mode in ("alive", "reflective"))
    assert "flood" in alive.splitlines()[0] and "filing" not in alive and "lesson" not in alive
    assert "lesson" in reflective.splitlines()[0]
    assert "I assume too much" in str(json.loads(home.ok("anna-wake", "traces"))["modes"]["reflective"])


def test_a_thread_stays_open_until_it_is_closed_or_old(home):
    remember(home, 25, "Began", open_threads="label the caddy; order a fan")
    remember(home, 26, "Something else")
    remember(home, 27, "Ordered", closed_threads="order a fan")
    assert wake(home)["Open threads"] == "- label the caddy (3 days old, in home)"
    assert "Open threads" not in wake(home, at="2026-12-28 09:00")


def test_the_folders_project_comes_first_and_its_anticipation_is_the_one_marked(home):
    remember(home, 20, "Sowed beans", project="garden", anticipating="sprouts")
    remember(home, 27, "Fitted the disk", anticipating="a scrub")
    garden = home.write("garden/plan", "").parent
    assert "Sowed beans" in wake(home, cwd=garden)["Last session"]
    home.ok("anna-sessions", "record", "--summary", "Watered", "--anticipating", "rain", cwd=garden)
    assert home.ok("anna-sessions", "fulfill", cwd=garden) == "came true: sprouts\n"


def test_a_pulse_wakes_her_and_the_user_and_the_next_session_hear_of_it(home, model, telegram):
    home.now = None
    home.ok("anna-sessions", "record", "--summary", "Began the resilver")
    call = {"name": "request_next_pulse", "arguments": {"when": "+1min", "reason": "see how far it got"}}
    request = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call}
    home.ok("anna-mcp", stdin=json.dumps(request), at=datetime.now(UTC) - timedelta(minutes=3))
    model.script["see how far it got"] = ["It is at 80%."]
    home.ok("anna-clock", "tick")
    assert wait_for(lambda: telegram.texts) == ["It is at 80%."] and model.saw("Began the resilver")
    assert "see how far it got: It is at 80%." in wake(home)["Pulses"]


def test_catchup_tells_of_faults_and_changes(home):
    disk_at(home, 41)
    write_check(home, "pool", "⛔ tank is degraded")
    home.ok("anna-watch")
    answer(home, block())
    assert refusal(home, RESTART) == ""
    story = home.ok("anna-wake", "catchup")
    assert "this went wrong: pool: tank is degraded. It is still open." in story
    assert f"Anna ran `{RESTART}` on nas." in story
