import json
import random
from itertools import chain

import pytest


@pytest.fixture(autouse=True)
def sam(home):
    home.configure(anna={"user": "Sam"})


def say(home, *texts, session="s1", day="2026-11-02", first=0, **fields):
    """Put a conversation in the journal. The user speaks first."""
    messages = [
        {"id": f"m{n}", "session": session, "ts": f"{day}T10:00:00+00:00", "text": text}
        | {"role": ["user", "assistant"][n % 2]}
        | fields
        for n, text in enumerate(texts, first)
    ]
    home.ok("anna-continuity", "ingest", stdin="".join(json.dumps(message) + "\n" for message in messages))


def hits(home, *args):
    return [json.loads(line) for line in home.ok("anna-recall", "--json", *args).splitlines()]


def texts(home, *args):
    return [hit["text"] for hit in hits(home, *args)]


def test_each_source_gives_dated_excerpts_with_their_places(home):
    say(home, "The toner is in the attic")
    home.write(home.record / "journal/2026/11/2026-11-03.md", "\ufeff# Tuesday\r\n\r\nOrdered toner.\r\n")
    home.ok("anna-stream", "add", "--from", "clock", "toner arrived", at="2026-11-04 09:15")
    lines = home.ok("anna-recall", "Where's the toner?").splitlines()
    assert "- 2026-11-02 10:00 [session s1 id m0] Sam: The toner is in the attic" in lines
    assert "- 2026-11-03 [journal/2026/11/2026-11-03.md:3] Ordered toner." in lines
    assert "- 2026-11-04 09:15 [stream/2026-11-04.jsonl:1] [clock] toner arrived" in lines
    (hit,) = hits(home, "--source", "continuity", "toner")
    assert (hit["source"], hit["session"], hit["id"], hit["ts"][:10]) == (
        "continuity",
        "s1",
        "m0",
        "2026-11-02",
    )
    assert texts(home, "--since", "2026-11-04", "toner") == ["[clock] toner arrived"]
    assert len(hits(home, "--max", "1", "toner")) == 1


def test_an_empty_home_finds_nothing(home):
    assert home.ok("anna-recall", "anything") == "nothing found\n"
    assert hits(home, "anything") == []


def test_the_answer_after_a_matching_message_is_found_although_sessions_interleave(home):
    say(home, "Which drive failed?")
    say(home, "Lovely weather", session="other")
    say(home, "The one in bay 3", first=1)
    assert texts(home, "failed drive") == ["Which drive failed?", "The one in bay 3"]


def test_a_hit_that_makes_no_sense_alone_comes_with_its_neighbour(home):
    say(home, "What did the ThinkCentre cost?", "135 quid, with postage", session="asked")
    say(home, "The new switch came", "It is far louder than the old one in the cupboard", session="leans")
    say(home, "Good morning", "The scrub of the pool finished without any errors today", session="whole")
    line = home.ok("anna-recall", "--max", "1", "postage")
    assert line.endswith("Anna: 135 quid, with postage (before it, Sam: What did the ThinkCentre cost?)\n")
    assert hits(home, "--max", "1", "louder")[0]["before"] == "Sam: The new switch came"
    assert "before" not in hits(home, "--max", "1", "scrub")[0]
    assert ["after" in hit or "before" in hit for hit in hits(home, "thinkcentre")] == [False, False]
    assert "135 quid" in home.ok("anna-recall", "--max", "1", "thinkcentre")


def test_who_and_when_order_the_hits(home):
    say(home, "The router is loud", session="old", day="2026-08-10")
    say(home, "The router is warm", session="new", day="2026-10-28")
    say(home, "The router is fine", session="hers", day="2026-09-01", first=1)
    say(home, "The router is ugly", session="guest", day="2026-07-01", speaker="Kim Example")
    home.now = "2026-11-05 08:00"
    for question, word in [
        ("What did you say of the router?", "fine"),
        ("What does Kim think of the router?", "ugly"),
        ("What did I say about the router last week?", "warm"),
        ("the router in August", "loud"),
        ("router, August 10th, 2026", "loud"),
        ("What did we talk about on 1 September?", "fine"),
    ]:
        assert texts(home, question)[0].endswith(word), question


@pytest.mark.parametrize(
    ("line", "question"),
    [
        ("Sam bought two disks", "buying a disk"),
        ("Das Café an der Straße", "STRASSE"),
        ("Das Café an der Straße", "cafe"),
        ("Пароль от роутера в сейфе", "СЕЙФЕ?"),
        ("明日は東京で会議があります", "東京の会議はいつ？"),
        ("เครื่องพิมพ์อยู่ชั้นสอง", "เครื่องพิมพ์"),
        ("प्रिंटर ऊपर है", "प्रिंटर कहाँ"),
        ("the gateway is 10.0.0.2", "10.0.0.2"),
        ("near or not", 'NEAR("or" NOT*) -- text:^'),
        ("to be or not to be", "to be or not to be"),
    ],
)
def test_any_script_and_punctuation(home, line, question):
    home.write(home.record / "a.md", line)
    home.write(home.record / "b.md", "10 hosts, 2 down, 0 up; 京都")
    assert texts(home, question)[0] == line


def test_no_question_breaks_it(home):
    say(home, "something")
    dice = random.Random(7)
    for _ in range(12):
        question = "".join(dice.choices([*"\"'*^:()-+{}\\%_ \n\u0301😀東é", " AND ", "31 feb", "x"], k=12))
        assert home.run("anna-recall", "--", f"?{question}").returncode == 0, question


def test_the_index_follows_seeded_changes_and_is_rebuilt_when_lost_or_damaged(home):
    dice, index, notes = random.Random(3), home.state / "recall.db", {}
    for step in range(14):
        name = f"memory/{dice.choice('abc')}.md"
        if name in notes and dice.random() < 0.3:
            (home.record / name).unlink()
            del notes[name]
        else:
            notes[name] = [f"note {step} {n}" for n in range(dice.randint(1, 4))]
            home.write(home.record / name, "\n".join(notes[name]))
        if step == 5:
            index.unlink()
        if step == 9:
            index.write_bytes(b"damaged" * 1000)
        assert sorted(texts(home, "--max", "50", "note")) == sorted(chain(*notes.values()))
    assert index.stat().st_mode & 0o777 == 0o600


def test_a_deleted_message_leaves_the_index(home):
    say(home, "the xylophone is a surprise", "noted")
    assert hits(home, "xylophone")
    home.ok("anna-continuity", "delete", "s1", "m0")
    assert home.files_holding("xylophon") == []
    assert hits(home, "xylophone") == []


def test_another_journal_in_its_place_is_indexed_afresh(home):
    say(home, "apples")
    assert texts(home, "apples") == ["apples"]
    for file in home.state.glob("continuity.db*"):
        file.unlink()
    say(home, "pears", session="s2")
    assert (texts(home, "apples"), texts(home, "pears")) == ([], ["pears"])


def test_secrets_and_links_stay_out_and_line_numbers_hold(home):
    key = (
        "-----BEGIN OPENSSH "
        + "PRIVATE KEY-----\nb3BlbnNzaC1rZXktdjEAAAAA\n-----END OPENSSH PRIVATE KEY-----"
    )
    home.write(home.record / "hosts/nas.md", f"{key}\nRuns Samba\n")
    (home.record / "link.md").symlink_to(home.write(home.secrets / "other", "Samba canary"))
    best, *others = hits(home, "samba on the nas")
    assert (best["text"], best["line"]) == ("Runs Samba", 4)
    assert not [hit for hit in others if "canary" in hit["text"]]
    assert home.files_holding("b3BlbnNzaC1r") == [home.record / "hosts/nas.md"]


def test_a_long_message_is_cut_around_the_words_and_its_echo_in_the_stream_is_dropped(home):
    text = "gasket first. " + "filler " * 400 + "the gasket and the flange " + "filler " * 400
    say(home, text)
    home.hook("anna-stream", "hook", hook_event_name="UserPromptSubmit", prompt=text, session_id="s1")
    (found,) = texts(home, "gasket flange")
    assert "the flange" in found
    assert len(found) <= 602


@pytest.mark.parametrize(
    "args",
    [["--json"], ["--source", "mail", "x"], ["--since", "whenever", "x"], ["--max", "0", "x"], ["x" * 2001]],
)
def test_bad_input_is_refused(home, args):
    assert home.refused("anna-recall", *args).startswith("anna-recall: ")


@pytest.mark.parametrize(
    ("asked", "said"),
    [
        ("pihole", "Pi-hole runs on the small box"),
        ("Pi-hole", "pihole runs on the small box"),
        ("RBC", "The battery is an RBC124"),
        ("jelyfin", "Jellyfin listens on 8096"),
        ("роутер", "Пароль наклеен на роутере"),
        ("cafe", "The café has the spare key"),
        ("καφες", "Ο καφές τελείωσε"),
        ("hard drive", "The disk is in bay three"),
    ],
)
def test_people_do_not_ask_in_the_words_that_they_used(home, asked, said):
    say(home, "Nothing to do with it", said)
    assert texts(home, asked)[:1] == [said]


def test_an_exact_word_ranks_above_a_guess_and_the_user_can_add_synonyms(home):
    say(home, "The drive is noisy", day="2026-11-01")
    say(home, "The disk is noisy", session="s2", day="2026-11-02")
    say(home, "Gandalf needs a new fan", session="s3")
    assert texts(home, "drive")[:2] == ["The drive is noisy", "The disk is noisy"]
    home.write(home.record / "synonyms.txt", "\ufeffGandalf, toaster\r\n")
    assert texts(home, "toaster") == ["Gandalf needs a new fan"]


def test_a_season_and_the_newer_of_two_statements_unless_the_past_is_asked_for(home):
    home.now = "2026-11-28 09:00"
    home.ok("anna-record", "init")
    old, new = "I changed the UPS battery for a cheap one", "I changed the UPS battery for a proper one"
    say(home, old, day="2026-04-10")
    say(home, new, session="s2", day="2026-10-03")
    assert texts(home, "when did I change the UPS battery?") == [new, old]
    assert texts(home, "which UPS battery did I have originally?")[0] == old
    assert texts(home, "the UPS battery in spring")[0] == old


def test_the_question_that_was_just_asked_is_no_hit(home):
    say(home, "The toner is in the attic")
    prompt = {"hook_event_name": "UserPromptSubmit", "prompt": "Where is the toner?"}
    home.hook("anna-stream", "hook", env={"ANNA_ROLE": "bot"}, **prompt)
    assert texts(home, "where is the toner") == ["The toner is in the attic"]
