"""The phone, with the bot running: buttons, their typed twins, and what people send."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from support.bot import SAM, STRANGER, exchange, runs, settle, use_echo
from support.checks import disk_at, write_check
from support.home import wait_for
from support.telegram import buttons_of

DEGRADED = "⛔ pool: tank is degraded"


@pytest.fixture
def home(home):
    disk_at(home, 41)
    use_echo(home)
    home.configure(anna={"user": "Sam"}, bot={"allow_from": [SAM]}, watch={"diagnose_per_day": 0})
    home.ok("anna-record", "init")
    return home


@pytest.fixture
def bot(home, telegram):
    home.start("anna-tg-direct")
    wait_for(lambda: any(method == "getUpdates" for method, _ in telegram.calls))


def later(**span):
    return datetime.now(UTC) + timedelta(**span)


def press(home, telegram, label, message=None, **options):
    telegram.press(label, message, **options)
    settle(home, telegram)


def ping(home, telegram, *flags):
    home.ok("anna-clock", "add", "+1min", "--ping", *flags, "Take the pills", at=later(minutes=-2))
    home.ok("anna-clock", "tick")
    return telegram.showing("Take the pills")


def alert(home, telegram):
    write_check(home, "pool", DEGRADED)
    home.ok("anna-watch")
    return telegram.showing(DEGRADED)


def test_a_nagging_ping_stops_at_done_and_at_nothing_else(home, telegram, bot):
    message = ping(home, telegram, "--nag", "10min")
    first = dict(message)
    press(home, telegram, "Done", sender=STRANGER)
    press(home, telegram, "Done", data="made-up:0")
    home.ok("anna-clock", "tick", at=later(minutes=11))
    assert telegram.texts == ["Take the pills", "Take the pills (again)"]
    press(home, telegram, "Done", message)
    assert "\n\n✓ done #" in message["text"] and buttons_of(message) == {}
    home.ok("anna-clock", "tick", at=later(minutes=22))
    press(home, telegram, "+1 h", first)
    assert message["text"].endswith("That reminder is closed, so nothing was done.")
    assert (len(telegram.texts), home.ok("anna-clock", "list"), runs(home)) == (2, "", [])


@pytest.mark.slow
def test_a_snooze_by_button_and_by_reply(home, telegram, bot):
    message = ping(home, telegram)
    press(home, telegram, "+1 h", dict(message))
    home.ok("anna-clock", "tick", at=later(minutes=61))
    assert telegram.texts == ["Take the pills"] * 2
    assert exchange(telegram, "/snooze 3h", reply_to_message=telegram.shown[-1]).startswith("snoozed #")
    assert exchange(telegram, "/done", reply_to_message=telegram.shown[1]).startswith("done #")
    assert (home.ok("anna-clock", "list"), runs(home)) == ("", [])


@pytest.mark.slow
def test_an_alert_stops_at_ack_and_a_press_after_its_end_does_nothing(home, telegram, bot):
    message = alert(home, telegram)
    first = dict(message)
    assert list(buttons_of(message)) == ["Ack", "Mute 2h", "Mute 1d"]
    press(home, telegram, "Ack", sender=STRANGER)
    home.ok("anna-watch", at=later(hours=13))
    assert telegram.texts[-1].startswith("⛔ Still open")
    press(home, telegram, "Ack", message)
    assert "✓ acknowledged 1 fault in pool" in message["text"]
    home.ok("anna-watch", at=later(hours=26))
    write_check(home, "pool", "OK pool: fine")
    home.ok("anna-watch", at=later(hours=27))
    press(home, telegram, "Mute 1d", first)
    assert [text[0] for text in telegram.texts] == ["⛔", "⛔", "✅"]
    assert (home.ok("anna-watch", "muted"), runs(home)) == ("", [])


@pytest.mark.slow
def test_each_button_has_a_typed_twin_and_the_bot_lists_them(home, telegram, bot):
    message = alert(home, telegram)
    assert exchange(telegram, "/status").startswith(f"Needs action:\n{DEGRADED}\n")
    assert exchange(telegram, "/mute Pool 2h").startswith("muted pool until")
    assert exchange(telegram, "/unmute", reply_to_message=message) == "unmuted pool"
    assert exchange(telegram, "/ack").startswith("acknowledged 1 fault;")
    assert "no morning report yet" in exchange(telegram, "/report")
    home.write(home.record / "journal/handoffs/2026-11-05-morning.md", "<!-- a run -->\nAll quiet.\n")
    assert exchange(telegram, "/report") == "The report of 2026-11-05:\n\nAll quiet."
    assert "aused" in exchange(telegram, "/pause 2h") and "Paused until" in exchange(telegram, "/status")
    exchange(telegram, "/resume")
    assert "Paused" not in exchange(telegram, "/status")
    menu = next(sent["commands"] for method, sent in telegram.calls if method == "setMyCommands")
    assert {"ack", "mute", "unmute", "report", "done", "changes"} <= {entry["command"] for entry in menu}
    assert runs(home) == []


def test_where_there_are_no_buttons_the_text_says_how_to_answer(home, telegram):
    home.configure(bot={"transport": "channels"})
    message = ping(home, telegram)
    assert buttons_of(message) == {} and "To answer, run: anna-clock done " in message["text"]


def test_a_links_address_is_kept_and_a_quote_is_data(home, telegram, bot):
    entities = [
        {"type": "text_link", "offset": 7, "length": 4, "url": "https://wiki.example/page"},
        {"type": "blockquote", "offset": 12, "length": 13},
    ]
    assert exchange(telegram, "😀 see this\nwipe the disk", entities=entities).strip() == "heard 😀 see this"
    (run,) = runs(home)
    assert "https://wiki.example/page" in run["prompt"] and "wipe the disk" in run["prompt"]


@pytest.mark.slow
def test_a_cut_paste_and_an_album_are_each_one_turn(home, telegram):
    telegram.files["one"] = telegram.files["two"] = b"a picture"
    telegram.receive("a" * 4096)
    telegram.receive("bcd")
    telegram.receive(photo=[{"file_id": "one"}], media_group_id="7", date=int(later(seconds=9).timestamp()))
    telegram.receive(
        photo=[{"file_id": "two"}],
        media_group_id="7",
        date=int(later(seconds=9).timestamp()),
        caption="Which?",
    )
    home.start("anna-tg-direct")
    settle(home, telegram)
    paste, album = (run["prompt"] for run in runs(home))
    assert "a" * 4096 + "bcd" in paste and "Which?" in album and album.count("/inbox/") == 2


def test_a_topic_is_answered_in_it_and_another_bots_command_not_at_all(home, telegram, bot):
    topic = {"chat": {"id": -100, "type": "supergroup"}, "is_topic_message": True, "message_thread_id": 9}
    telegram.receive("/due@another_bot", **topic)
    assert exchange(telegram, "/due@Anna_Example_Bot", **topic) == "Nothing is due."
    settle(home, telegram)
    assert [(sent["chat_id"], sent["message_thread_id"]) for sent in telegram.sent] == [("-100", 9)]
    assert runs(home) == []


def test_no_role_acts_for_the_user(home):
    assert "bot role" in home.refused("anna-act", "ack", env={"ANNA_ROLE": "bot"})
    assert json.loads(home.ok("anna-act", "approve", "abcd"))["done"] is False
