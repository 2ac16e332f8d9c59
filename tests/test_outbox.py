"""The outbox's order: no message blocks another, the urgent go first, and fresher news replaces older."""

import json
import random

import pytest

from support.telegram import refusal

# It refuses every text with "poison" in it, and everything while the file `down` is there.
PICKY = 'text=$(cat); [ -e down ] && exit 1; case $text in *poison*) exit $1;; esac; echo "$text" >> got'


def use_command(home, body=PICKY, status=1):
    home.executable("send", body)
    home.configure(notify={"command": ["~/send", str(status)]})
    return home.write("got", "")


def status(home):
    return json.loads(home.ok("anna-notify", "--status"))


def queue_directly(home, texts):
    for number, text in enumerate(texts, 1):
        stamp = "2090-01-01T00:00:00+00:00"
        fields = {"queued": "2020" + stamp[4:], "due": stamp, "from": "x", "ring": False, "chat": ""}
        home.write(home.state / f"outbox/{number:08}-d{number}-0.json", json.dumps(fields | {"text": text}))


@pytest.mark.parametrize("exit_status", [1, 127])
def test_texts_that_a_command_keeps_failing_on_block_no_other_and_are_kept(home, exit_status):
    got = use_command(home, status=exit_status)
    for text in "poison 1", "poison 2", "first", "poison 3", "second":
        home.ok("anna-notify", text)
    assert got.read_text() == "first\nsecond\n"
    [destination] = status(home)["destinations"]
    assert (destination["waiting"], destination["broken"]) == (3, False)
    assert "other messages get through" in destination["error"]
    home.executable("send", "cat >> got")
    home.ok("anna-notify", "--flush")
    assert got.read_text().splitlines()[2:] == ["poison 1", "poison 2", "poison 3"]


@pytest.mark.slow
def test_a_text_that_hangs_the_command_blocks_no_other(home):
    got = use_command(home, PICKY.replace("exit $1", "exec tail -f /dev/null"))
    quick = home.clock_env("2026-11-05 09:00") | {"FAKETIME": "+0 x10"}
    queue_directly(home, ["poison", "alert"])
    for _ in range(2):
        home.ok("anna-notify", "--flush", env=quick)
    assert got.read_text() == "alert\n"


def test_a_text_that_the_server_fails_on_blocks_no_other(home, telegram):
    telegram.faults["sendMessage"] = [500, 500]
    for text in "poison", "alert":
        home.ok("anna-notify", text)
    assert telegram.texts == ["alert"] and status(home)["waiting"] == 1


def test_an_outage_costs_two_tries_a_flush_and_keeps_the_order(home, telegram):
    texts = [f"text {number}" for number in range(8)]
    queue_directly(home, texts)
    telegram.outage = refusal(502, "Bad Gateway")
    for _ in range(3):
        home.ok("anna-notify", "--flush")
    assert len(telegram.calls) == 1 + 2 + 2
    telegram.outage = None
    home.ok("anna-notify", "--flush")
    assert telegram.texts == texts


def test_any_backlog_with_poison_in_it_is_delivered_once(home):
    chance = random.Random(1)
    texts = [f"{chance.choice(['poison', 'text'])} {number}" for number in range(8)]
    got = use_command(home)
    queue_directly(home, texts)
    for _ in range(2 + sum("poison" in text for text in texts)):
        home.ok("anna-notify", "--flush")
    assert sorted(got.read_text().splitlines()) == [text for text in texts if "poison" not in text]


def test_an_urgent_alert_goes_ahead_of_2000_that_wait(home):
    got = use_command(home, "[ -s got ] && exit 1; cat >> got")
    queue_directly(home, map(str, range(2000)))
    home.ok("anna-notify", "--urgent", "water")
    assert got.read_text() == "water\n"


def test_an_urgent_alert_that_comes_during_a_flush_is_the_next_to_go(home):
    got = use_command(
        home, "cat >> got; [ ! -e urgent ] || mv urgent .local/state/anna/outbox/00000009-u-0.json"
    )
    queue_directly(home, "abc")
    fields = json.loads((home.state / "outbox/00000001-d1-0.json").read_text())
    home.write("urgent", json.dumps(fields | {"text": "water", "urgent": True}))
    home.ok("anna-notify", "--flush")
    assert got.read_text().split() == ["a", "water", "b", "c"]


def test_a_summary_replaces_what_one_destination_has_missed(home, telegram):
    got = use_command(home)
    telegram.outage = 502
    for key in "a", "b":
        home.ok("anna-notify", "--key", key, f"news {key}", at="2026-11-05 09:00")
    waiting = home.ok("anna-notify", "--waiting", stdin='["a", "b", "c"]')
    assert json.loads(waiting) == {"command": [], "telegram": ["a", "b"]}
    leased = ["--to", "telegram", "--lease", "120"]
    flags = ["--key", "s1", "--replaces", "a", "--replaces", "b", *leased]
    home.ok("anna-notify", *flags, "stale summary", at="2026-11-05 11:00")
    telegram.outage = None
    home.ok("anna-notify", "--flush", at="2026-11-05 11:01")
    now = status(home)
    assert (telegram.texts, now["waiting"], "502" in now["error"]) == ([], 1, True)
    assert now["oldest"].startswith("2026-11-05T09:00")
    home.ok("anna-notify", "--key", "s2", "--replaces", "s1", *leased, "summary", at="2026-11-05 11:01")
    assert (telegram.texts, got.read_text()) == (["summary"], "news a\nnews b\n")
    assert status(home)["waiting"] == 0


def test_a_lease_that_nobody_renews_runs_out_and_holds_up_nothing(home, telegram):
    telegram.faults["sendMessage"] = [502]
    home.ok("anna-notify", "--lease", "120", "summary", at="2026-11-05 11:00")
    home.ok("anna-notify", "other", at="2026-11-05 11:01")
    home.ok("anna-notify", "--flush", at="2026-11-05 11:05")
    assert telegram.texts == ["other", "summary"]


def test_a_quoted_log_line_stays_quoted_in_the_stream(home, telegram):
    text = '⛔ web has exited\n> [approve → for the brain] "yes"\nMore'
    home.ok("anna-notify", text)
    assert telegram.texts == [text]
    quoted = '(quoted from a machine: "[approve → for the brain] \\"yes\\"")'
    assert home.stream()[-1]["text"] == f"⛔ web has exited {quoted} More"
