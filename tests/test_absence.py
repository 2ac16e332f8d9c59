"""What was there and is now missing or empty is a fault, and what depends on it waits."""

import json
import shutil

import pytest

from support.ntfy import Ntfy

LOSSES = {"emptied": lambda file: file.write_bytes(b""), "removed": lambda file: file.unlink()}


def receipt(home, *args):
    return json.loads(home.ok("anna-notify", "--json", *args))


def destinations(home):
    return json.loads(home.ok("anna-notify", "--status"))["destinations"]


def record_faults(home):
    return json.loads(home.ok("anna-record", "status"))["faults"]


@pytest.mark.parametrize("loss", LOSSES)
def test_without_its_config_she_goes_on_with_the_last_good_one_and_says_so_once(home, telegram, loss):
    home.configure(anna={"timezone": "Asia/Tokyo"})
    home.ok("anna-clock", "add", "10:00", "--ping", "Take the pills", at="2026-11-05 09:00")
    LOSSES[loss](home.config_file)
    for _ in range(2):
        home.ok("anna-clock", "tick", at="2026-11-05 10:01")
    warning, reminder = telegram.texts
    assert ("though it had settings" in warning, reminder) == (True, "Take the pills")
    typed = home.run("anna-config", "anna.timezone")
    assert (typed.stdout, "though it had settings" in typed.stderr) == ("Asia/Tokyo\n", True)


def test_a_comment_says_that_the_config_is_empty_on_purpose(home):
    home.configure(anna={"user": "Sam"})
    home.ok("anna-config", "anna.user")
    home.write(home.config_file, "# only the defaults\n")
    typed = home.run("anna-config", "anna.user")
    assert (typed.stdout, typed.stderr) == ("you\n", "")


@pytest.mark.parametrize("left", ["", '[anna]\nuser = "Sam"\n'])
def test_messages_wait_for_a_destination_that_has_left_the_config(home, telegram, left):
    home.ok("anna-notify", "before")
    home.write(home.config_file, left)
    shutil.rmtree(home.path / ".cache")
    assert receipt(home, "meanwhile") == {"queued": True, "reachable": True}
    [lost] = destinations(home)
    assert lost["broken"] and lost["error"].startswith("bot.enabled is no longer in")
    home.configure()
    home.ok("anna-notify", "--flush")
    assert telegram.texts == ["before", "meanwhile"]


@pytest.mark.parametrize("loss", LOSSES)
def test_a_reminder_waits_for_a_secret_that_has_gone(home, loss):
    with Ntfy(home) as ntfy:
        home.configure(notify={"ntfy_url": ""})  # as in a copy of the defaults
        secret = home.write(home.secrets / "ntfy-url", ntfy.address)
        home.ok("anna-clock", "add", "10:00", "--ping", "Take the pills", at="2026-11-05 09:00")
        LOSSES[loss](secret)
        [lost] = destinations(home)
        assert lost["broken"] and str(secret) in lost["error"]
        home.ok("anna-clock", "tick", at="2026-11-05 10:01")
        home.write(secret, ntfy.address)
        for _ in range(2):
            home.ok("anna-clock", "tick", at="2026-11-05 10:05")
        assert [text.partition("\n")[0] for text in ntfy.texts] == ["Take the pills"]


def test_a_destination_is_turned_off_in_the_settings_or_retired(home, telegram):
    home.configure(notify={"command": ["true"]})
    home.ok("anna-notify", "before")
    assert "still set up" in home.refused("anna-notify", "--retire", "command")
    del home.settings["notify"]
    home.configure()
    home.ok("anna-notify", "after")
    assert telegram.texts == ["before", "after"] and destinations(home)[0]["waiting"] == 1
    assert "only the user" in home.refused("anna-notify", "--retire", "command", env={"CLAUDECODE": "1"})
    home.ok("anna-notify", "--retire", "command")
    home.configure(bot={"enabled": False})
    assert destinations(home) == [] and not list(home.state.glob("outbox/*.json"))


def test_a_key_that_went_only_to_the_stream_is_sent_once_there_is_a_phone(home, telegram):
    home.configure(bot={"enabled": False})
    assert receipt(home, "--key", "k", "fault") == {"queued": True, "reachable": False}
    home.configure(bot={"enabled": True})
    assert [receipt(home, "--key", "k", "fault")["queued"] for _ in range(2)] == [True, False]
    assert telegram.texts == ["fault"]


@pytest.mark.parametrize("loss", LOSSES)
def test_a_page_of_the_record_that_is_lost_is_a_fault_until_the_user_commits_that(home, loss):
    home.ok("anna-record", "init")
    LOSSES[loss](home.record / "memory/MEMORY.md")
    home.write(home.record / "memory/new.md", "A new page\n")
    home.ok("anna-record", "commit", "memory/MEMORY.md", env={"ANNA_JOB": "1"})
    home.ok("anna-record", "commit", "memory")
    [fault] = record_faults(home)
    assert (fault["mark"], fault["text"]) == ("⛔", "the record has lost what was in memory/MEMORY.md")
    assert home.git("show", "HEAD:memory/MEMORY.md") and home.git("show", "HEAD:memory/new.md")
    home.ok("anna-record", "commit", "memory/MEMORY.md")
    assert record_faults(home) == []
