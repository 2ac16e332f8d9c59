import json
import random
import sqlite3
import stat
from contextlib import closing

import pytest

from support.codex import Codex, shell, trust_hooks
from support.journal import Session, journal, settle, texts
from support.model import bash
from support.transcript import as_lines, assistant, tool_use, user

SECRET = "gh" + "p_" + "Zx81" * 9
UUID = "11111111-1111-4111-8111-111111111111"


def message(key, text="hello", session="s1", **more):
    return {"id": key, "session": session, "ts": "2026-11-05T08:30:00Z", "role": "user", "text": text} | more


def ingest(home, *messages):
    return home.ok("anna-continuity", "ingest", stdin=as_lines(messages))


def status(home):
    return json.loads(home.ok("anna-continuity", "status", "--json"))


@pytest.fixture
def session(home):
    return Session(home)


# Ingest and export


def test_export_then_ingest_gives_the_same_journal(home):
    chance = random.Random(6)

    def words(least=0):
        return "".join(chance.choices("ab é日🙂\u2028\x85\n\r\t\0\"'\\%", k=chance.randrange(least, 30)))

    messages = [
        message(
            f"{number % 250}",
            words(),
            f"s{number // 250}",
            ts=f"2026-11-{chance.randint(10, 30)}T08:30+01:00",
        )
        | {name: words() for name in ("speaker", "project", "client") if chance.random() < 0.5}
        for number in range(500)
    ]
    assert ingest(home, *messages, *messages[:9]) == "added 500 messages; 9 already there or deleted\n"
    assert journal(home) == messages
    assert journal(home, "s1") == messages[250:]
    exported = home.write("journal.jsonl", home.ok("anna-continuity", "export"))
    (home.state / "continuity.db").unlink()
    home.ok("anna-continuity", "ingest", exported)
    assert home.ok("anna-continuity", "export").encode() == exported.read_bytes()


def test_a_file_as_people_save_it_is_read_and_redacted(home):
    lines = as_lines([message(1, f"use {SECRET}", role="User", speaker=None), message("2", extra=[])])
    home.ok(
        "anna-continuity", "ingest", home.write("in.jsonl", "\ufeff\r\n" + lines.replace("\n", "\r\n\r\n"))
    )
    assert journal(home) == [message("1", "use [REDACTED]"), message("2")]
    assert stat.S_IMODE((home.state / "continuity.db").stat().st_mode) == 0o600


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b"{oops", "not a JSON object"),
        (b'"caf\xe9"', "utf-8"),
        (json.dumps(message("")).encode(), "id is missing"),
        (json.dumps(message("x", ["a"])).encode(), "text must be a string"),
        (json.dumps(message("x", ts="yesterday")).encode(), "ts must be an ISO 8601 time"),
        pytest.param(b" " * (17 << 20), "over 16777216 bytes", id="long"),
    ],
)
def test_a_bad_line_is_named_and_the_rest_is_kept(home, line, cause):
    good = [as_lines([message(key)]).encode() for key in "ab"]
    error = home.refused(
        "anna-continuity", "ingest", home.write("in.jsonl", good[0] + line + b"\n" + good[1])
    )
    assert "line 2: " in error and cause in error and "1 bad line" in error
    assert [each["id"] for each in journal(home)] == ["a", "b"]


def test_a_journal_from_a_newer_anna_is_left_alone_and_a_damaged_one_is_set_aside(home):
    ingest(home, message("a"))
    file = home.state / "continuity.db"
    with closing(sqlite3.connect(file)) as database:
        assert database.execute("PRAGMA user_version").fetchone() == (1,)
        database.execute("PRAGMA user_version = 2")
    assert "newer Anna" in home.refused("anna-continuity", "export")
    file.write_text("not a database " * 99)
    assert "set it aside" in home.run("anna-continuity", "ingest", stdin=as_lines([message("b")])).stderr
    assert [each["id"] for each in journal(home)] == ["b"]
    assert [kept.read_text() for kept in home.state.glob("*.damaged-*")] == ["not a database " * 99]


# Capture


def test_each_message_is_captured_once_with_who_and_where(home):
    home.configure(anna={"user": "Sam"})
    session = Session(home, ANNA_PROJECT="garden")
    session.fire("SessionStart")
    asked = user(f"use {SECRET}")
    session.write(asked, *tool_use("Bash", "output", command="ls"))
    session.fire("UserPromptSubmit")
    expected = {"id": asked["uuid"], "session": "session-1", "ts": asked["timestamp"], "role": "user"}
    where = {"speaker": "Sam", "project": "garden", "client": "claude"}
    assert journal(home) == [expected | where | {"text": "use [REDACTED]"}]
    session.write(assistant("ok"), user("again"), assistant("ok"))
    session.stop("ok")
    session.fire("SessionEnd")
    assert texts(home) == ["use [REDACTED]", "ok", "again", "ok"]
    assert home.files_holding(SECRET) == [session.file]


def test_capture_reads_from_where_it_left_off_unless_the_file_shrank(home, session):
    first, second = user("first"), user("second")
    session.write(first)
    session.fire("SessionEnd")
    session.file.write_text(as_lines([user("FIRST"), second]))
    session.fire("SessionStart")
    assert texts(home) == ["first", "second"]
    session.file.write_text(as_lines([user("third")]))
    session.fire("SessionStart")
    assert texts(home) == ["first", "second", "third"]


def test_the_next_session_captures_what_a_killed_one_left(home):
    killed = Session(home, ANNA_PROJECT="garden")
    killed.write(user("Where is the key?"))
    killed.fire("UserPromptSubmit")
    killed.write(assistant("Under the blue pot."))
    Session(home, "session-2").fire("SessionStart")
    assert [(one["text"], one["project"]) for one in journal(home)][1:] == [("Under the blue pot.", "garden")]


def test_a_reply_that_the_transcript_lacks_is_caught_and_not_stored_again(home, session):
    reply = f"It is {SECRET}.\n"
    session.write(user("one"))
    session.stop(reply, prompt_id="p1")
    session.stop(reply, prompt_id="p1")
    assert texts(home) == ["one", "It is [REDACTED]."]
    session.write(assistant(reply), user("two"), assistant(reply))
    session.stop(reply, prompt_id="p2")
    assert texts(home) == ["one", "It is [REDACTED].", "two", "It is [REDACTED]."]


def test_a_reply_that_is_never_written_does_not_hide_a_later_one_like_it(home, session):
    session.write(user("one"))
    session.stop("ok", prompt_id="p1")
    session.write(user("two"), assistant("ok"))
    session.stop("ok", prompt_id="p2")
    assert texts(home) == ["one", "ok", "two", "ok"]


def test_a_chat_message_that_the_bot_tries_again_is_kept_once(home):
    def chat(words, retry=False):
        return user(("[repeat]\n" if retry else "") + f'<channel source="telegram">{words}</channel>')

    session = Session(home, ANNA_ROLE="bot")
    session.write(chat("one"), chat("one", True), assistant("ok"), chat("two", True), chat("two"))
    session.fire("SessionEnd")
    assert texts(home) == ["one", "ok", "two", "two"]


@pytest.mark.parametrize("env", [{"ANNA_ENTITY": ""}, {"ANNA_HEADLESS": "1"}])
def test_a_session_that_was_not_launched_or_is_headless_leaves_nothing(home, env):
    session = Session(home, **env)
    session.write(user("private"))
    session.stop("private")
    assert not list(home.state.glob("continuity*"))


def test_what_is_said_while_capture_is_off_stays_out(home, session):
    home.configure(continuity={"capture": False})
    session.write(user("private"))
    session.stop("private too")
    assert not (home.state / "continuity.db").exists()
    home.configure(continuity={"capture": True})
    session.write(assistant("private too"), user("public"))
    session.fire("SessionEnd")
    assert texts(home) == ["public"]


def test_a_busy_journal_holds_up_no_hook_and_loses_nothing(home, session):
    ingest(home, message("a"))
    with closing(sqlite3.connect(home.state / "continuity.db")) as database:
        database.execute("BEGIN IMMEDIATE")
        session.write(user("one"))
        session.fire("UserPromptSubmit", wait=False)
        session.write(assistant("first"), user("two"), assistant("second"))
        session.fire("Stop", wait=False, last_assistant_message="second")
        session.write(user("three"), assistant("third"))
    settle(home)
    assert texts(home) == ["hello", "one", "first", "two", "second", "three", "third"]


def test_a_long_transcript_is_read_to_its_end(home, session):
    for number in range(20):
        session.write(user(f"{number}"), {"type": "api-request-blob", "message": "x" * 1_000_000})
    session.fire("SessionStart")
    assert texts(home) == [f"{number}" for number in range(20)]


def test_a_failure_shows_in_the_stream_and_the_next_hook_catches_up(home, session):
    (in_the_way := home.state / "continuity.db").mkdir(parents=True)
    session.write(user("one"))
    with pytest.raises(AssertionError, match="hook failed"):
        session.fire("SessionEnd")
    in_the_way.rmdir()
    for file in (home.state / "stream").iterdir():
        file.unlink()
    session.fire("SessionStart")
    assert texts(home) == ["one"]


# Delete


def test_a_deleted_message_leaves_every_store_and_never_returns(home, session):
    records = [
        user("/anna:anna-checkpoint the zanzibar plan"),
        assistant("Noted."),
        user("buy milk"),
        assistant("Will do."),
    ]
    session.write(*records)
    ingest(home, *(message(number, "filler " * number) for number in range(200)))
    session.stop("Will do.")
    for prompt in "/anna-checkpoint the zanzibar plan", "buy milk":
        home.hook("anna-stream", "hook", hook_event_name="UserPromptSubmit", prompt=prompt)
    ended = {"hook_event_name": "SessionEnd", "transcript_path": str(session.file)}
    home.hook("anna-session-draft", **ended)
    assert "zanzibar" in home.ok("anna-recall", "zanzibar")
    holders = {
        file.relative_to(home.state).parts[0] for file in set(home.files_holding("zanzibar")) - {session.file}
    }
    assert holders >= {"continuity.db", "recall.db", "stream", "drafts"}
    exported = home.ok("anna-continuity", "export")

    with closing(sqlite3.connect(home.state / "continuity.db")) as reader:  # which keeps the log file alive
        reader.execute("SELECT count(*) FROM messages").fetchall()
        report = home.ok("anna-continuity", "delete", "session-1", records[0]["uuid"])
        assert home.files_holding("zanzibar") == [session.file]
    assert "deleted 1 message" in report and str(session.file) in report and "backups" in report

    home.ok("anna-continuity", "ingest", stdin=exported)
    (home.state / "continuity/cursors/session-1.json").unlink()
    session.fire("SessionStart")
    assert home.files_holding("zanzibar") == [session.file]
    assert [each["text"] for each in journal(home, "session-1")] == ["Noted.", "buy milk", "Will do."]
    assert "you: buy milk" in [entry["text"] for entry in home.stream()]


def test_a_deleted_session_takes_no_more_messages(home, session):
    ingest(home, message("a", "kept"))
    session.write(user("zanzibar"), assistant("Noted."))
    session.stop("Noted.")
    assert "deleted 2 message" in home.ok("anna-continuity", "delete", "session-1")
    assert "deleted 0 message" in home.ok("anna-continuity", "delete", "session-1")
    session.write(user("more of zanzibar"))
    session.fire("SessionEnd")
    assert texts(home) == ["kept"]
    assert home.files_holding("zanzibar") == [session.file]


def test_a_delete_that_names_nothing_or_comes_from_the_bot_removes_nothing(home):
    ingest(home, message("a"))
    assert "no session s2" in home.refused("anna-continuity", "delete", "s2")
    assert "no message b in session s1" in home.refused("anna-continuity", "delete", "s1", "b")
    assert "empty" in home.refused("anna-continuity", "delete", "s1", "")
    assert "bot role" in home.refused("anna-continuity", "delete", "s1", env={"ANNA_ROLE": "bot"})
    assert texts(home) == ["hello"]


# The real clients


@pytest.mark.slow
def test_a_real_claude_session_lands_once_through_a_resume_and_a_fork(home, model):
    model.script = {"my token": [["Looking.", bash("echo tool output")], f"Saved {SECRET}."]}
    model.script |= {"thanks": ["Welcome."], "what if": ["Then so."]}
    home.ok("anna-launch", "--", "-p", f"my token {SECRET}", "--session-id", UUID)
    home.ok("anna-launch", "--", "-p", "thanks", "--resume", UUID)
    home.ok("anna-launch", "--", "-p", "what if", "--resume", UUID, "--fork-session")
    settle(home)
    first = ["my token [REDACTED]", "Looking.", "Saved [REDACTED].", "thanks", "Welcome."]
    assert texts(home) == [*first, "what if", "Then so."]
    assert [each["text"] for each in journal(home, UUID)] == first
    assert not [file for file in home.files_holding(SECRET) if file.is_relative_to(home.state)]
    clients = status(home)["clients"]
    assert clients["claude"]["hooks"].startswith("configured") and clients["claude"]["acknowledged"]
    shown = home.ok("anna-continuity", "status")
    assert "journal: 7 messages" in shown and "last acknowledged: never" in shown.partition("codex:")[2]


@pytest.mark.slow
def test_a_real_codex_session_lands_once_when_its_hooks_are_trusted(home):
    own = {"hooks": [{"type": "command", "command": "touch ~/own-hook-ran"}]}
    home.write(".codex/hooks.json", json.dumps({"hooks": {"Stop": [own]}}))
    launch = "anna-launch", "--client", "codex", "--", "exec", "--skip-git-repo-check"
    with Codex() as codex:
        codex.connect(home)
        assert "until you trust them" in home.run(*launch, "before the trust").stderr
        assert status(home)["clients"]["codex"]["hooks"].startswith("not trusted")
        trust_hooks(home)
        codex.turns = [["Looking.", shell("echo tool output")], f"Saved {SECRET}."]
        home.ok(*launch, f"my token {SECRET}")
    settle(home)
    assert [(each["client"], each["role"], each["text"]) for each in journal(home)] == [
        ("codex", "user", "my token [REDACTED]"),
        ("codex", "assistant", "Looking."),
        ("codex", "assistant", "Saved [REDACTED]."),
    ]
    assert not [file for file in home.files_holding(SECRET) if file.is_relative_to(home.state)]
    assert (home.path / "own-hook-ran").exists()
    events = home.ok("anna-transcript", max(home.path.glob(".codex/sessions/*/*/*/*.jsonl")))
    assert '"text": "echo tool output"' in events and '"text": "tool output"' in events
    client = status(home)["clients"]["codex"]
    assert client["hooks"].startswith("configured and trusted") and client["acknowledged"]


def test_status_writes_no_settings(home):
    home.ok("anna-continuity", "status")
    assert not (home.path / ".claude").exists()
