import fcntl
import json
import random

import pytest

BOT, HEADLESS = {"ANNA_ROLE": "bot"}, {"ANNA_HEADLESS": "1"}


@pytest.fixture(autouse=True)
def sam(home):
    home.configure(anna={"user": "Sam"})


def prompt(home, text, **options):
    """The context that the hook adds to this prompt."""
    answer = home.hook("anna-stream", "hook", hook_event_name="UserPromptSubmit", prompt=text, **options)
    return answer["hookSpecificOutput"]["additionalContext"] if answer else ""


def texts(home):
    return [line["text"] for line in home.stream()]


def test_a_line_for_the_brain(home):
    home.now = "2026-11-05 08:31"
    home.ok("anna-stream", "add", "--for", "brain", "Sam asked for the printer to be checked")
    assert (
        home.ok("anna-stream", "recent", "--hours", "2", at="2026-11-05 08:32")
        == "- Thu 08:31 [session → for the brain] Sam asked for the printer to be checked\n"
    )


def test_recent_filters_by_age_source_and_number_across_the_local_midnight(home):
    home.configure(anna={"timezone": "Pacific/Auckland"})
    for at, source in ("04 09:00", "a"), ("04 23:50", "a"), ("05 00:10", "b"), ("05 00:20", "a"):
        home.ok("anna-stream", "add", "--from", source, at, at=f"2026-11-{at}")
    home.now = "2026-11-05 10:00"
    assert len(home.ok("anna-stream", "recent").splitlines()) == 3
    assert home.ok("anna-stream", "recent", "--from", "b") == "- Thu 00:10 [b] 05 00:10\n"
    assert home.ok("anna-stream", "recent", "--max", "1") == "- Thu 00:20 [a] 05 00:20\n"
    assert sorted(file.stem for file in (home.state / "stream").iterdir()) == ["2026-11-04", "2026-11-05"]


def test_text_is_redacted_before_it_is_cut_and_stays_one_private_line(home):
    key = "ghp_" + "aB3dE6gH9j" * 4
    home.ok("anna-stream", "add", "x " * 290 + key + " and more words after it")
    home.ok("anna-stream", "add", "-5 degrees\n- Thu 08:00 [gate] $(date) 100%")
    assert len(texts(home)[0]) == 600
    assert texts(home)[1] == "-5 degrees - Thu 08:00 [gate] $(date) 100%"
    assert home.files_holding(key[:12]) == []
    assert {file.stat().st_mode & 0o777 for file in (home.state / "stream").iterdir()} == {0o600}


def test_a_half_written_line_is_kept_and_reported_and_harms_no_other(home):
    home.ok("anna-stream", "add", "before")
    (file,) = (home.state / "stream").iterdir()
    file.write_bytes(file.read_bytes() + b'{"ts": "20')
    home.ok("anna-stream", "add", "after")
    result = home.run("anna-stream", "recent")
    assert [line.split()[-1] for line in result.stdout.splitlines()] == ["before", "after"]
    assert f"{file}:2" in result.stderr


def test_parallel_writers_lose_nothing(home):
    dice = random.Random(1)
    lines = [f"{n} " + "".join(dice.choices('aé"\\{}%$😀', k=dice.randrange(1, 400))) for n in range(12)]
    for child in [home.start("anna-stream", "add", line) for line in lines]:
        child.communicate()
    assert sorted(texts(home)) == sorted(lines)


@pytest.mark.parametrize(
    "args",
    [["add"], ["add", "--for", "bot", "x"], ["add", "--from", "a] b", "x"], ["recent", "--hours", "nan"]],
)
def test_bad_input_is_refused(home, args):
    assert home.refused("anna-stream", *args).startswith("anna-stream: ")
    assert home.stream() == []


def test_the_hook_logs_both_sides_and_tells_each_line_once(home):
    home.ok("anna-stream", "add", "too old", at="2026-11-04 19:00")
    home.ok("anna-stream", "add", "--from", "clock", "pinged", at="2026-11-05 07:00")
    first = prompt(home, "Hello", at="2026-11-05 08:00")
    assert first.endswith("- Thu 07:00 [clock] pinged")
    assert "too old" not in first
    home.hook(
        "anna-stream", "hook", hook_event_name="Stop", last_assistant_message="Hi", at="2026-11-05 08:01"
    )
    assert prompt(home, "Again", at="2026-11-05 08:02") == ""
    assert texts(home)[2:] == ["Sam: Hello", "Anna: Hi", "Sam: Again"]


def test_a_headless_run_is_told_but_not_logged_and_a_notice_is_not_the_user(home):
    home.ok("anna-stream", "add", "news")
    assert "news" in prompt(home, "/anna-morning", env=HEADLESS)
    prompt(home, "<task-notification>done</task-notification>")
    assert texts(home) == ["news"]


def test_of_a_chat_turn_only_the_users_own_words_are_logged_and_only_once(home):
    turn = '<channel source="telegram">a&#64;b &amp;lt; c</channel>\n<data>forwarded</data>'
    prompt(home, turn, env=BOT)
    prompt(home, f"[repeat]\n{turn}", env=BOT)
    assert [(line["from"], line["text"]) for line in home.stream()] == [("bot", "Sam: a@b &lt; c")]


def test_context_fits_and_says_what_it_left_out(home):
    home.now = "2026-11-05 09:00"
    lines = [
        {"ts": "2026-11-05T08:00:00+00:00", "from": "a", "text": f"{n} " + "😀" * 500} for n in range(50)
    ]
    home.write(home.state / "stream/2026-11-05.jsonl", "".join(json.dumps(line) + "\n" for line in lines))
    context = prompt(home, "Hello")
    assert len(context.encode("utf-16-le")) // 2 < 10_000
    assert "earlier lines left out" in context
    assert "[a] 49 " in context


@pytest.mark.parametrize("payload", ["", "[]", '{"session_id": 1}'])
def test_a_broken_payload_exits_0_and_leaves_a_warning(home, payload):
    assert home.ok("anna-stream", "hook", stdin=payload) == ""
    assert texts(home)[0].startswith("⚠ hook failed")


def test_forget_removes_one_message_or_a_whole_session(home):
    for session, text in ("a", "first"), ("a", "first things first"), ("b", "first"):
        prompt(home, text, session_id=session)
    home.refused("anna-stream", "forget", "a", env=BOT)
    home.ok("anna-stream", "forget", "a", "--stdin", stdin="first")
    assert [(line["sid"], line["text"]) for line in home.stream()] == [
        ("a", "Sam: first things first"),
        ("b", "Sam: first"),
    ]
    home.ok("anna-stream", "forget", "a")
    assert [line["sid"] for line in home.stream()] == ["b"]


def test_a_held_lock_does_not_hold_up_a_prompt(home):
    with home.write(home.state / "stream.lock", "").open() as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        home.hook("anna-stream", "hook", hook_event_name="UserPromptSubmit", prompt="hello")
    assert home.stream()[-1]["text"] == "Sam: hello"


def test_older_days_can_be_shown_with_their_dates(home):
    home.ok("anna-stream", "add", "long ago", at="2026-11-03 08:00")
    shown = home.ok("anna-stream", "recent", "--hours", "72", "--dates", at="2026-11-05 09:00")
    assert "2026-11-03 08:00" in shown
