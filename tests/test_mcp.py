import fcntl
import json

import pytest

from support.home import ROOT, need
from support.model import tool

# Each tool with its arguments, and words that its answer must hold.
CALLS = [
    ("record_session", {"summary": "- fitted the disk", "anticipating": "a scrub", "session_id": "s1"}, "s1"),
    ("update_session", {"session_id": "s1", "open_threads": "label the caddy"}, "updated"),
    ("fulfill_latest_anticipation", {}, "a scrub"),
    ("get_sessions", {"limit": 5}, "label the caddy"),
    ("get_startup", {"mode": "reflective"}, "## Traces"),
    ("get_warm_context", {}, "fitted the disk"),
    ("get_catchup", {"since": "yesterday"}, "fitted the disk"),
    ("request_next_pulse", {"when": "+2h", "reason": "--check the resilver"}, "run: --check the resilver"),
    ("recall", {"question": "where is the caddy?", "source": "record", "limit": 3}, "label the caddy"),
]
PREFIX = "mcp__plugin_anna_anna__"


def talk(home, *messages, **options):
    lines = [m if isinstance(m, str) else json.dumps({"jsonrpc": "2.0"} | m) for m in messages]
    return [json.loads(line) for line in home.ok("anna-mcp", stdin="\n".join(lines), **options).splitlines()]


def calling(name, /, **arguments):
    return {"id": 1, "method": "tools/call", "params": {"name": name, "arguments": arguments}}


def assert_answered(results):
    assert [failed for _, failed in results] == [False] * len(CALLS), results
    for (text, _), (_, _, words) in zip(results, CALLS, strict=True):
        assert words in text


@pytest.mark.slow
@pytest.mark.parametrize(("opening", "revision"), [("initialize", "2025-11-25"), ("discover", "2026-07-28")])
def test_the_official_client_calls_every_tool(home, opening, revision):
    client = [need("mcp-python"), ROOT / "tests/support/mcp_client.py", ROOT / "bin/anna-mcp"]
    seen = json.loads(home.ok(*client, json.dumps([call[:2] for call in CALLS]), opening))
    assert seen["revision"] == revision
    assert sorted(seen["tools"]) == sorted(name for name, _, _ in CALLS)
    assert_answered(seen["results"])


def launch(home, prompt):
    """One turn of a session that anna-launch starts, for a user whose own settings allow Anna's tools."""
    home.write(".claude/settings.json", json.dumps({"permissions": {"allow": [PREFIX.rstrip("_")]}}))
    return home.ok("anna-launch", "--", "-p", stdin=prompt)


def test_claude_calls_every_tool(home, model):
    model.script["GO"] = [tool(PREFIX + name, **arguments) for name, arguments, _ in CALLS]
    launch(home, "GO")
    assert_answered([result[2:] for result in model.results()])


@pytest.mark.slow
def test_a_session_recorded_by_one_claude_run_is_in_the_context_of_the_next(home, model):
    model.script["SAVE"] = [tool(PREFIX + "record_session", summary="Taught the heron to wait")]
    launch(home, "SAVE")
    assert len(home.ok("anna-sessions", "list").splitlines()) == 1
    model.requests.clear()
    launch(home, "Good morning")
    assert model.saw("What happened: Taught the heron to wait")


@pytest.mark.parametrize("role", [{"ANNA_ROLE": "bot"}, {"ANNA_HEADLESS": "1"}])
def test_a_restricted_role_gets_only_tools_that_read(home, role):
    listing, refusal = talk(
        home, {"id": 0, "method": "tools/list"}, calling("record_session", summary="x"), env=role
    )
    names = {tool["name"] for tool in listing["result"]["tools"]}
    assert names == {"recall", "get_sessions", "get_catchup", "get_warm_context"}
    assert refusal["error"]["code"] == -32602


def test_bad_messages_get_errors_and_the_server_goes_on(home):
    replies = talk(
        home,
        "{not json",
        "[]",
        {"method": "notifications/initialized"},
        {"id": 1, "method": "resources/list"},
        {"id": 2, "method": "tools/call", "params": "x"},
        calling("record_session"),
        calling("get_startup", mood="x"),
        calling("get_startup", mode="sleepy"),
        calling("recall", question="a\0b"),
        {"id": "last", "method": "ping"},
    )
    assert [reply["error"]["code"] for reply in replies[:4]] == [-32700, -32600, -32601, -32600]
    assert [reply["result"]["isError"] for reply in replies[4:8]] == [True] * 4
    assert replies[8:] == [{"jsonrpc": "2.0", "id": "last", "result": {}}]


@pytest.mark.parametrize(("asked", "offered"), [("2025-03-26", "2024-11-05"), ("2024-11-05", "2024-11-05")])
def test_only_a_revision_that_is_kept_is_offered(home, asked, offered):
    (answer,) = talk(home, {"id": 1, "method": "initialize", "params": {"protocolVersion": asked}})
    assert answer["result"]["protocolVersion"] == offered


def test_a_request_of_the_current_revision_needs_no_handshake_and_an_unknown_one_is_refused(home):
    def listing(revision):
        meta = {"io.modelcontextprotocol/protocolVersion": revision}
        return {"id": 1, "method": "tools/list", "params": {"_meta": meta}}

    current, later, odd = talk(home, listing("2026-07-28"), listing("2030-01-01"), listing([]))
    assert (current["result"]["resultType"], len(current["result"]["tools"])) == ("complete", len(CALLS))
    assert later["error"]["code"] == odd["error"]["code"] == -32022
    assert (later["error"]["data"]["requested"], later["error"]["data"]["supported"][0]) == (
        "2030-01-01",
        "2026-07-28",
    )


def test_a_ping_is_answered_during_a_slow_tool(home):
    with home.write(home.state / "recall.lock", "").open() as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        server = home.start("anna-mcp")
        for message in calling("recall", question="toner"), {"id": 2, "method": "ping"}:
            print(json.dumps({"jsonrpc": "2.0"} | message), file=server.stdin, flush=True)
        assert json.loads(server.stdout.readline())["id"] == 2
    assert json.loads(server.stdout.readline())["id"] == 1
