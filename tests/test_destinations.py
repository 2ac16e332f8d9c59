"""Each way out: Telegram's refusals, a real ntfy server, and a command of the user's."""

import json
import shutil

import pytest

from support.checks import disk_at, section
from support.home import ROOT
from support.ntfy import TOPIC, Ntfy
from support.telegram import CHAT, TOKEN, refusal

BUTTON = ["--actions", '[{"label": "Ack", "act": ["ack", "nas"]}]', "--hint", "run: anna-watch ack nas"]


@pytest.fixture
def ntfy(home):
    with Ntfy(home) as server:
        home.configure(notify={"ntfy_url": server.address, "quiet": ""})
        yield server


def test_ntfy_gets_an_urgent_alert_a_long_one_and_what_waited_each_once(home, ntfy):
    long = "Übergröße é 😀 " * 700
    home.ok("anna-notify", "--urgent", *BUTTON, "⛔ tank is lost")
    home.ok("anna-notify", "--stdin", stdin=long)
    ntfy.stop()
    assert "not yet delivered" in home.run("anna-notify", "while it was down").stderr
    ntfy.start()
    for _ in range(2):
        home.ok("anna-notify", "--flush")
    urgent, *parts, waited = ntfy.messages
    assert (urgent["message"], urgent["priority"]) == ("⛔ tank is lost\nrun: anna-watch ack nas", 5)
    assert " ".join(part["message"] for part in parts).split() == long.split()
    assert waited["message"] == "while it was down"


def test_the_topic_is_in_no_error_log_or_finding(home, ntfy):
    disk_at(home, 41)
    assert json.loads(home.ok("anna-notify", "--check"))[0]["ok"] and ntfy.messages == []
    ntfy.stop()
    results = [
        home.run(*words) for words in (["anna-notify", f"see {ntfy.address}"], ["anna-doctor"], ["anna"])
    ]
    results += [
        home.run("anna-notify", "--status"),
        home.run("anna-config", "--dump", env={"CLAUDECODE": "1"}),
    ]
    assert [result.args for result in results if TOPIC in result.stdout + result.stderr] == []
    assert [file for file in home.files_holding(TOPIC) if file.is_relative_to(home.state)] == []
    assert "ntfy" in results[1].stdout


def test_a_destination_that_is_down_delays_no_other_and_a_reply_goes_to_its_chat_alone(home, telegram, ntfy):
    home.configure(notify={"command": ["sh", "-c", "cat >> mailed"]})
    telegram.outage = 502
    home.ok("anna-notify", "first")
    home.ok("anna-notify", "--chat", CHAT, "a reply")
    assert (ntfy.texts, (home.path / "mailed").read_text()) == (["first"], "first\n")
    telegram.outage = None
    home.ok("anna-notify", "--flush")
    assert (telegram.texts, ntfy.texts) == (["first", "a reply"], ["first"])
    assert (home.path / "mailed").read_text() == "first\n"


def test_a_command_gets_text_as_text_and_one_that_is_missing_is_a_fault(home):
    home.configure(notify={"command": ["~/send", "--to", "me"], "quiet": ""})
    home.ok("anna-notify", "--urgent", "$(touch ran) `x`")
    assert section(home, "clock")[1].startswith("⛔ clock: I cannot reach you by command")
    home.executable("send", 'echo "$* $ANNA_PRIORITY $(cat)" >> sent')
    home.ok("anna-notify", "--flush")
    assert (home.path / "sent").read_text() == "--to me urgent $(touch ran) `x`\n"


def test_a_new_destination_is_one_file_and_its_setting(home):
    for folder in "bin", "lib":
        shutil.copytree(ROOT / folder, home.base / "anna" / folder)
    sender = '# setting: pager.enabled\ncat > "$HOME/paged"; echo \'{"outcome": "sent"}\''
    home.executable(home.base / "anna/lib/senders/pager", sender)
    home.configure(pager={"enabled": True})
    home.ok(home.base / "anna/bin/anna-notify", "hello")
    assert json.loads((home.path / "paged").read_text())["text"] == "hello"


def test_a_text_that_holds_the_help_flag_is_sent(home, telegram):
    assert home.ok("anna-notify", "df", "-h") == ""
    assert telegram.texts == ["df -h"]


def test_a_message_remembers_its_bot_instance(home, telegram):
    home.write(home.secrets / "telegram-family", TOKEN)
    home.write(home.state / "telegram-family.chat", "77")
    telegram.faults["sendMessage"] = [502]
    home.ok("anna-notify", "for ops")
    home.ok("anna-notify", "--flush", env={"ANNA_BOT_INSTANCE": "family"})
    assert [message["chat_id"] for message in telegram.sent] == [str(CHAT)]


def test_a_chat_that_moved_is_followed(home, telegram):
    moved = refusal(
        400, "Bad Request: group chat was upgraded to a supergroup chat", migrate_to_chat_id=-1009
    )
    telegram.faults["sendMessage"] = [moved]
    for text in "one", "two":
        home.ok("anna-notify", text)
    assert [(message["chat_id"], message["text"]) for message in telegram.sent] == [
        ("-1009", "one"),
        ("-1009", "two"),
    ]


def test_a_blocked_chat_keeps_its_messages_and_is_a_fault(home, telegram):
    telegram.outage = refusal(403, "Forbidden: bot was blocked by the user")
    for text in "one", "two":
        home.ok("anna-notify", text)
    assert section(home, "clock")[1].startswith("⛔ clock: I cannot reach you by telegram")
    telegram.outage = None
    home.ok("anna-notify", "--flush")
    assert telegram.texts == ["one", "two"]


def test_a_slow_answer_is_waited_for_and_a_lost_one_marks_the_second_copy(home, telegram):
    telegram.faults["sendMessage"] = [1.0, "lose-ack"]
    home.ok("anna-notify", "slow", env=home.clock_env("2026-11-05 09:00") | {"FAKETIME": "+0 x10"})
    home.ok("anna-notify", "lost")
    home.ok("anna-notify", "--flush")
    assert telegram.texts == ["slow", "lost", "lost (this may be a repeat)"]


def test_with_no_destination_the_user_is_told_where_it_went(home):
    assert "anna setup-phone" in home.run("anna-notify", "hello").stderr


@pytest.mark.parametrize("has_room_again", [False, True])
def test_a_message_sent_directly_to_one_destination_still_reaches_the_other(home, telegram, has_room_again):
    def send():
        return home.ok("anna-notify", "--key", "pills", "Take the pills")

    home.configure(notify={"command": ["sh", "-c", f"cat >>{home.base}/heard; echo >>{home.base}/heard"]})
    blocked = home.write(home.state / "outbox", "a file, so that nothing can be stored")
    telegram.outage = 502
    send()
    telegram.outage = None
    if has_room_again:
        blocked.unlink()
    assert [send(), send()] == ["already queued\n"] * 2
    heard = (home.base / "heard").read_text().splitlines()
    assert [texts.count("Take the pills") for texts in (heard, telegram.texts)] == [1, 1]
