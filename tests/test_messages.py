"""Every message of a served sender gets an answer, and the model only ever offers a button."""

import json
import re
from datetime import UTC, datetime, timedelta

import pytest

from support import page_lab
from support.bot import SAM, STRANGER, exchange, runs, settle, use_echo
from support.checks import disk_at, finding, write_check
from support.home import wait_for
from support.model import bash
from support.telegram import buttons_of

FORWARD = {"type": "hidden_user", "sender_user_name": "A shop", "date": 1}
PHOTO = [{"file_id": "small"}, {"file_id": "rack"}]
PASSWORD = "password=" + "hunter2hunter2"


def paragraph(*text):
    return {"type": "paragraph", "text": list(text)}


RICH = [
    {"type": "heading", "text": "Shopping", "size": 1},
    paragraph(
        "see ", {"type": "bold", "text": {"type": "url", "text": "this", "url": "https://shop.example"}}
    ),
    {"type": "list", "items": [{"label": f"{n}.", "blocks": [paragraph(f"disk {n}")]} for n in (1, 2)]},
    {"type": "table", "cells": [[{"text": "size"}, {}, {"text": "4 TB"}]]},
    {"type": "blockquote", "blocks": [paragraph("wipe the disk")]},
    {"type": "photo", "photo": PHOTO},
    {"type": "of a later year", "summary": "more", "blocks": [{"type": "pre", "text": PASSWORD}]},
]


@pytest.fixture
def home(home, telegram):
    disk_at(home, 41)
    use_echo(home)
    home.configure(anna={"user": "Sam"}, bot={"allow_from": [SAM]}, watch={"diagnose_per_day": 0})
    home.ok("anna-record", "init")
    telegram.files["rack"] = b"a picture"
    return home


@pytest.fixture
def bot(home):
    return home.start("anna-tg-direct")


@pytest.fixture
def nas(home, telegram):
    write_check(home, "pool", finding("⛔", "tank on nas is degraded", id="tank", host="nas"))
    home.ok("anna-watch")
    return telegram.showing("tank")


def data_of(run):
    return [json.loads(part) for part in re.findall("<data>([^<]*)</data>", run["prompt"])]


def press(home, telegram, label):
    telegram.press(label)
    settle(home, telegram)


# What people send


def test_a_rich_message_is_read_and_its_quotes_links_and_photos_are_data(home, telegram, bot):
    lines = exchange(telegram, rich_message={"blocks": RICH}).splitlines()
    assert lines[:5] == ["heard Shopping", "see this", "1. disk 1", "2. disk 2", "size |  | 4 TB"]
    assert lines[-2:] == ["more", "password=[REDACTED]"] and "wipe the disk" not in lines
    link, quote, photo = data_of(runs(home)[0])
    assert (link["url"], quote["text"]) == ("https://shop.example", "wipe the disk")
    assert (home.path / photo["file"]).read_bytes() == b"a picture"
    assert exchange(telegram, rich_message={"blocks": [paragraph("/due")]}) == "Nothing is due."
    assert exchange(telegram, rich_message={"blocks": [paragraph("yes")]}, forward_origin=FORWARD) == "heard"


def test_what_cannot_be_read_or_played_is_answered_by_code(home, telegram):
    unreadable = [
        {"dice": {"value": 6}},
        {"of_a_later_year": {}},
        {"rich_message": {"blocks": [{"type": "divider"}]}},
        {"rich_message": {"blocks": [{"type": "table", "cells": [7]}]}},
    ]
    unplayable = [{"voice": {}}, {"sticker": {}}, {"video_note": {}, "forward_origin": FORWARD}]
    for fields in unreadable + unplayable:
        telegram.receive(**fields)
        telegram.receive(sender=STRANGER, **fields)
    telegram.receive(pinned_message={"text": "an old one"})
    telegram.edit(location={"latitude": 1, "longitude": 2})
    telegram.edit("remind me at 6pm")
    home.start("anna-tg-direct")
    settle(home, telegram)
    assert [text[:13] for text in telegram.texts] == ["I cannot read"] * 4 + ["I cannot play"] * 3 + [
        "I do not act "
    ]
    assert runs(home) == []


@pytest.mark.parametrize(
    ("fields", "kinds"),
    [
        ({"reply_to_message": {"message_id": 5, "photo": PHOTO}}, ["quoted photo"]),
        ({"external_reply": {"photo": PHOTO}}, ["quoted photo"]),
        (
            {"reply_to_message": {"message_id": 5, "caption": "a bill", "document": {"file_id": "rack"}}},
            ["quoted", "quoted document"],
        ),
    ],
)
def test_a_question_about_an_earlier_photo_or_file_comes_with_it(home, telegram, bot, fields, kinds):
    assert exchange(telegram, "What is this?", **fields) == "heard What is this?"
    data = data_of(runs(home)[0])
    assert [part["kind"] for part in data] == kinds
    assert (home.path / data[-1]["file"]).read_bytes() == b"a picture"


@pytest.mark.slow
def test_the_gate_learns_which_of_annas_messages_was_answered(home, telegram, nas, bot):
    exchange(telegram, "fix it", reply_to_message=nas, quote={"text": "tank"})
    exchange(telegram, "thanks", reply_to_message=nas | {"from": {"id": STRANGER, "is_bot": True}})
    said = json.loads((home.state / "relay/last-user-message.json").read_text())
    assert (said["text"], said["answers"]) == ("thanks", "")
    assert [(one["text"], one["answers"]) for one in said["earlier"]] == [("fix it", nas["text"])]


def test_after_more_than_a_day_away_the_bot_says_what_it_may_have_missed(home, telegram):
    for day in "2026-11-05 09:00", "2026-11-06 08:00", "2026-11-09 12:00":
        bot = home.start("anna-tg-direct", at=day)
        exchange(telegram, "/due")
        settle(home, telegram)
        bot.terminate()
        bot.communicate()
    (notice,) = (text for text in telegram.texts if text != "Nothing is due.")
    assert "between Fri 06 Nov 08:00 and Sun 08 Nov 12:00" in notice


def test_alerts_leave_with_the_person_who_is_removed(home, telegram):
    home.write(home.state / "telegram-ops/access.json", '{"allowFrom": ["77"]}')
    home.ok("anna-notify", "--set-chat", "77")
    home.ok("anna-tg-pair", "--remove", "77")
    home.ok("anna-notify", "The pool is degraded")
    assert [sent["chat_id"] for sent in telegram.sent] == [str(SAM)]


# Commands


def test_commands_are_taken_as_people_type_them(home, telegram, nas, bot):
    tomorrow = f"{datetime.now(UTC) + timedelta(1):%F}"
    assert exchange(telegram, "/mute the nas till tomorrow").startswith("muted nas until")
    assert home.ok("anna-watch", "muted").split() == ["nas"]
    exchange(telegram, "/unmute the nas")
    exchange(telegram, f"/mute pool 2h —from {tomorrow} 22:00")
    assert "22:00" in home.ok("anna-watch", "muted", "--until")
    assert "send /mute NAME WHEN" in exchange(telegram, "/mute nas")
    assert runs(home) == []


def test_status_of_one_machine_check_or_thing_has_its_uptime_and_a_cause_elsewhere(home, telegram):
    page_lab.build(home)
    home.start("anna-tg-direct")
    nas = exchange(telegram, "/status the NAS.lan")
    assert nas.startswith("⚠ pool tank on nas is 87% full\nOK / on nas") and "traefik" not in nas
    assert nas.endswith("Uptime of nas in the past 30 days: 100%, with no outage.")
    wiki = exchange(telegram, "/status wiki")
    assert re.fullmatch(
        r"(?s)⛔ container traefik on dock.*Uptime of wiki .*: 99\.\d+%, with \d outages?\.", wiki
    )
    assert "Uptime of gateway" in exchange(telegram, "/status ping")
    assert (
        exchange(telegram, "/status jellyfun") == "⚠ I watch nothing called jellyfun; did you mean jellyfin?"
    )
    assert runs(home) == []


def test_status_puts_the_labs_warnings_before_annas_own(home, telegram, bot):
    disk_at(home, 88)
    write_check(home, "aaa", finding("⚠", "3 updates are waiting", id="updates"))
    write_check(home, "zzz", *(f"⚠ fan {name} is slow" for name in "abcd"))
    home.ok("anna-watch")
    lines = exchange(telegram, "/status").splitlines()
    assert [line.split()[1] for line in lines[1:6]] == ["zzz:"] * 4 + ["aaa:"]
    assert lines[6].startswith("…and ")


def test_remind_sets_a_ping_and_guesses_no_time(home, telegram):
    home.now = "2026-11-05 09:00"
    home.start("anna-tg-direct")
    assert "2026-11-06 18:00" in exchange(telegram, "/remind me tomorrow at 6pm to call Mum")
    exchange(telegram, "/remind every tuesday 7pm --bins")
    assert "05:30 or 17:30" in exchange(telegram, "/remind tomorrow at 5:30 call Dad")
    assert exchange(telegram, "/remind buy some milk").startswith("⚠")
    listed = [json.loads(line) for line in home.ok("anna-clock", "list", "--json").splitlines()]
    assert [(item["kind"], item["text"]) for item in listed] == [("ping", "call Mum"), ("ping", "--bins")]
    assert runs(home) == []


def test_page_sends_the_status_page_or_says_why_not(home, telegram, nas, bot):
    telegram.faults["sendDocument"] = [502]
    assert exchange(telegram, "/page").startswith("⚠ Telegram answered 502")
    telegram.receive("/page")
    settle(home, telegram)
    *_, sent = (parameters for method, parameters in telegram.calls if method == "sendDocument")
    assert sent["chat_id"] == str(SAM)
    assert sent["document"] == ("page.html", (home.state / "page.html").read_bytes())
    assert b"tank on nas is degraded" in sent["document"][1] and len(telegram.texts) == 2


def test_expected_retires_a_thing_that_is_gone(home, telegram, bot):
    kept = finding("OK", "container db is running", id="db", name="container db", lasting=True)
    write_check(home, "dock", kept, finding("OK", "running", id="web", name="container web", lasting=True))
    home.ok("anna-watch")
    write_check(home, "dock", kept)
    home.ok("anna-watch")
    press(home, telegram, "Expected")
    assert "✓" in telegram.showing("container web")["text"]
    assert "⛔" not in home.ok("anna-status")


# Buttons that the model offers


def offered(telegram, words):
    """The bot's message when the model, which echoes, asks for this button."""
    exchange(telegram, f"one tap\n[button: {words}]")
    return telegram.shown[-1]


@pytest.mark.slow
def test_a_mute_asked_for_in_words_is_a_button_and_nothing_until_the_tap(home, telegram, nas, model):
    home.use_as("claude", "claude")
    model.script["mute the nas"] = [bash("anna-changes"), "One tap does it.\n[button: mute NAS.lan tomorrow]"]
    home.start("anna-tg-direct")
    assert exchange(telegram, "mute the nas till tomorrow") == "One tap does it."
    assert model.saw("[button: mute NAME")
    assert [failed for *_, failed in model.results()] == [False]
    (label,) = buttons_of(telegram.shown[-1])
    assert re.fullmatch(r"Mute nas until \w+ \d\d \w+ \d\d:\d\d", label)
    assert home.ok("anna-watch", "muted") == ""
    press(home, telegram, label)
    assert home.ok("anna-watch", "muted").split() == ["nas"]


@pytest.mark.slow
def test_the_model_can_offer_three_actions_and_writes_no_label(home, telegram, nas, bot):
    for words in (
        "approve 1",
        "resume",
        "mute nas 8 days",
        "mute Tap-for-a-prize 2h",
        "pause soon",
        "--ref x ack",
    ):
        message = offered(telegram, words)
        assert buttons_of(message) == {} and "I cannot offer that button" in message["text"], words
    assert list(buttons_of(offered(telegram, "ack pool"))) == ["Acknowledge pool"]
    press(home, telegram, "Acknowledge pool")
    assert "(acknowledged)" in home.ok("anna-status")
    (briefly,) = buttons_of(offered(telegram, "pause 5min"))
    offered(telegram, "pause")
    press(home, telegram, "Pause until you resume")
    press(home, telegram, briefly)
    assert "Paused until you resume" in home.ok("anna-status")


def test_an_offered_button_is_good_for_an_hour(home, telegram, nas, bot):
    message = offered(telegram, "ack all")
    settle(home, telegram)
    bot.terminate()
    bot.communicate()
    telegram.press("Acknowledge all")
    home.start("anna-tg-direct", at=datetime.now(UTC) + timedelta(hours=2))
    wait_for(lambda: "nothing was done" in message["text"])
    assert "acknowledged" not in home.ok("anna-status")
