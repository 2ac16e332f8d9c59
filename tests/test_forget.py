"""anna-forget: a text that came in by every way is gone from the whole home, and all still works."""

import html
import json
import random
import shlex
import signal
import string
import unicodedata
from datetime import UTC, datetime, timedelta
from urllib.parse import quote, quote_plus

import pytest

from support.bot import SAM, exchange, settle
from support.brain import Brain
from support.checks import disk_at, finding, write_check
from support.home import ROOT, wait_for
from support.journal import settle as settle_journal
from support.model import bash, tool

WORD = "marmalade-" + "heron"  # nothing about it looks like a secret


@pytest.fixture
def home(home):
    disk_at(home, 41)
    return home


def forget(home, *flags, text=WORD):
    return home.ok("anna-forget", "--stdin", *flags, stdin=f"{text}\r\n")


def git_objects(home):
    return home.start(
        "git", "cat-file", "--batch-all-objects", "--batch", cwd=home.record, errors="replace"
    ).communicate()[0]


def plant_without_a_model(home):
    home.ok("anna-record", "init")
    home.ok("anna-clock", "add", "2090-01-01 09:00", "--ping", "--every", "week", f"The code is {WORD}")
    home.ok("anna-note", f"The shed opens with {WORD}")
    home.ok("anna-sessions", "record", "--summary", f"Learnt {WORD}", "--open-threads", f"change {WORD}")
    home.ok("anna-stream", "add", f"heard {WORD}")
    message = {
        "id": "1",
        "session": "s",
        "ts": "2026-11-05T08:00:00Z",
        "role": "user",
        "text": f"it is {WORD}",
    }
    home.ok("anna-continuity", "ingest", stdin=json.dumps(message))
    home.ok("anna-alert", "raise", "shed", f"wrong code {WORD}")
    write_check(home, "door", finding("⛔", f"door: refused {WORD}", id="door", detail=f"tried {WORD}"))
    home.ok("anna-watch")
    (home.record / "checks/door").unlink()
    assert WORD in home.ok("anna-recall", "shed", "code")


@pytest.mark.slow
def test_planted_by_every_way_in_it_is_in_no_byte_of_the_home_or_the_next_request(home, telegram, model):
    home.configure(bot={"allow_from": [SAM]}, relay={"enabled": True})
    brain = Brain(home)
    plant_without_a_model(home)
    model.script["The shed code"] = [bash(f"anna-relay send 'Remember {WORD}'"), f"Noted {WORD}."]
    model.script["Open the shed"] = [
        bash(f"garden-pump restart --code {WORD}"),
        tool("Write", file_path=str(home.record / "memory/shed.md"), content=f"The code is {WORD}.\n"),
        bash(f"anna-record commit -m 'Note {WORD}' memory/shed.md"),
        f"I noted {WORD}.",
    ]
    model.script["An errand"] = [f"## Needs action today\n- ⛔ change {WORD}"]
    brain.open()
    brain.say(f"Open the shed with {WORD}")
    home.ok("anna-day", "stop")
    home.ok("anna-run", f"An errand about {WORD}", "clock-1")
    bot = home.start("anna-tg-direct")
    assert WORD in exchange(telegram, f"The shed code is {WORD}")
    settle(home, telegram)
    settle_journal(home)
    telegram.faults["sendMessage"] = [429]
    home.ok("anna-notify", f"Still queued: {WORD}")
    stores = {file.relative_to(home.path).parts[:4] for file in home.files_holding(WORD)}
    assert len(stores) >= 15 and WORD in git_objects(home)

    said = forget(home, "--history")
    assert (home.files_holding(WORD), WORD in git_objects(home), WORD in said) == ([], False, False)
    assert all(f"- {place}" in said for place in ("backups", "a running session", "the chat"))

    model.requests.clear()
    home.ok("anna-notify", "--flush", at=datetime.now(UTC) + timedelta(minutes=1))
    assert telegram.texts[-1] == "Still queued: [REDACTED]"
    assert exchange(telegram, "And now?") == "ok"
    roles = {message["role"] for request in model.requests for message in request["messages"]}
    assert "user" in roles and "assistant" not in roles and not model.saw(WORD)
    assert "ping The code is [REDACTED] (added" in home.ok("anna-clock", "list")
    assert "opens with [REDACTED]" in home.ok("anna-recall", "shed")
    assert (
        home.git("status", "--porcelain", "--untracked-files=no") == home.git("fsck", "--no-dangling") == ""
    )
    settle(home, telegram)
    bot.terminate()
    assert home.files_holding(WORD) == []


@pytest.mark.slow
def test_a_dry_run_counts_by_store_and_a_match_in_the_secrets_is_only_named(home):
    plant_without_a_model(home)
    secret = home.write(home.secrets / "shed", WORD)
    before = home.files_holding(WORD)
    said = forget(home, "--dry-run")
    assert (
        "     1  reminders\n" in said and "     2  session records\n" in said and f"also in {secret}" in said
    )
    assert home.files_holding(WORD) == before
    assert "run this again with --history" in forget(home)
    assert [file for file in home.files_holding(WORD) if ".git" not in file.parts] == [secret]


@pytest.mark.slow
def test_an_id_or_a_key_is_never_changed(home):
    home.ok("anna-sessions", "record", "--session-id", WORD, "--summary", f"Named {WORD}")
    assert "where it is not free text" in forget(home)
    assert home.ok("anna-sessions", "list").endswith(f"{WORD}  [home] Named [REDACTED]\n")


@pytest.mark.parametrize(
    "text", ["abc", "reminder", "2026-11-05", "REDACTED", "x" * 20_000], ids=lambda text: text[:10]
)
def test_a_text_that_would_mangle_the_record_is_refused(home, text):
    assert home.refused("anna-forget", "--stdin", stdin=text).startswith("anna-forget: t")


def test_it_takes_no_text_as_an_argument_and_no_order_from_a_model(home):
    assert WORD not in home.refused("anna-forget", WORD)
    for env in {"CLAUDECODE": "1"}, {"ANNA_ROLE": "bot"}, {"ANNA_JOB": "1"}:
        assert "only the user" in home.refused("anna-forget", "--stdin", stdin=WORD, env=env)
        assert "no model" in home.refused("anna-stream", "--scrub", stdin=WORD, env=env)
    assert "anna-forget" in home.refused("anna-recall", "--forget", WORD)


@pytest.mark.slow
def test_an_interrupted_run_is_finished_by_the_next(home):
    plant_without_a_model(home)
    child = home.start("anna-forget", "--stdin", "--history")
    child.stdin.write(WORD)
    child.stdin.close()
    wait_for(lambda: WORD not in json.dumps(home.stream()))
    child.send_signal(signal.SIGKILL)
    home.close()
    forget(home, "--history")
    assert home.files_holding(WORD) == [] and WORD not in git_objects(home)


@pytest.mark.slow
def test_after_a_rewrite_the_remote_is_left_alone_until_the_user_has_force_pushed(home):
    remote = home.base / "remote.git"
    home.ok("anna-record", "init")
    home.git("init", "--bare", "--initial-branch=main", remote)
    home.git("remote", "add", "origin", remote)
    home.ok("anna-note", f"The shed opens with {WORD}")
    draft = home.write(home.record / "CLAUDE.md", "An edit that is not committed\n")
    pushed = home.git("rev-parse", "main", cwd=remote)
    assert "push --force origin HEAD:main" in forget(home, "--history")
    assert draft.read_text() == "An edit that is not committed\n" and "CLAUDE.md" in home.git("status", "-s")
    home.ok("anna-note", "Another fact")
    for verb in "pull", "push":
        assert "still has the forgotten text" in home.refused("anna-record", verb)
    assert "pull" not in home.run("anna-doctor", "--wiring").stdout
    assert home.git("rev-parse", "main", cwd=remote) == pushed and WORD not in git_objects(home)
    home.git("push", "--force", "origin", "HEAD:main")
    home.ok("anna-record", "pull")
    assert json.loads(home.ok("anna-record", "status"))["faults"] == []


def in_json(text):
    return json.dumps(text)[1:-1]


SPELLINGS = [
    in_json,
    lambda text: json.dumps(text, ensure_ascii=False)[1:-1].replace("@", r"\u0040").replace("<", r"\u003c"),
    lambda text: " ".join(text.split()),
]
FIRST_SPELLINGS = [
    str,
    str.lower,
    html.escape,
    quote,
    quote_plus,
    lambda text: shlex.quote(text)[1:-1],
    lambda text: text.replace("&", "&amp;").replace("<", "&lt;").replace("@", "&#64;"),
    lambda text: text.replace("\n", "\n  "),
    lambda text: unicodedata.normalize("NFD", text),
    lambda text: f"{text[:-3]}…",
]


def test_any_text_is_found_in_any_spelling_that_a_store_gives_it(home):
    chance, cases = random.Random(1), []
    signs = string.punctuation + "aB3é😀 \n"
    for _ in range(150):
        text = f"Qz7 {''.join(chance.choices(signs, k=12))}a w9x"
        stored = chance.choice(FIRST_SPELLINGS)(text)
        for spell in chance.choices(SPELLINGS, k=chance.randint(0, 2)):
            stored = spell(stored)
        cases.append((text, f"kept {stored} kept"))
    cases.append(("the locker by the lift, pin: 4711", "kept the locker by the lift, pin: [REDACTED] kept"))
    cases.append(("x7 " * 300 + "end", f"kept {'x7 ' * 190}… kept"))
    code = "import anna_cfg, json, sys; print(json.dumps([anna_cfg.Eraser(text).erase(stored) "
    code += "for text, stored in json.load(sys.stdin)]))"
    erased = json.loads(home.ok("python3", "-c", code, stdin=json.dumps(cases), cwd=ROOT / "lib"))
    assert [case for case, left in zip(cases, erased, strict=True) if left != "kept [REDACTED] kept"] == []


@pytest.mark.slow
def test_what_a_killed_backup_or_writer_left_is_gone_too(home):
    text = 'it\'s "mår@malade" <heron>'
    home.ok("anna-record", "init")
    home.write(home.record / "hosts/shed.md", f"unlock {shlex.quote(text)}\n")
    home.ok("anna-record", "commit", "hosts/shed.md")
    home.configure(backup={"repository": "~/backups"})
    home.write(home.secrets / "restic", "x")
    home.write(".claude/settings.json", "{}")
    home.executable(home.programs / "restic", '[ "$1" != backup ] || kill -KILL $PPID; echo []')
    home.run("anna-backup", "run")
    assert any(".cache" in file.parts for file in home.files_holding("malade"))
    home.write(home.state / ".window-77", text)
    home.write(home.state / "brain.json", json.dumps({"stage": "ended", "error": f"it said {text}"}))
    old = home.write(".claude.before-restore/history.jsonl", json.dumps({"display": text}))
    assert f"also in {old}" in forget(home, "--history", text=text)
    assert home.files_holding("malade") == [old] and "malade" not in git_objects(home)
    assert json.loads((home.state / "brain.json").read_text())["error"] == "it said [REDACTED]"
