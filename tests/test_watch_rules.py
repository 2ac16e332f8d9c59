"""The watch follows things and their troubles: nothing hides behind an answer, a failure or an absence."""

import fcntl
import json
import os
import shutil
import signal
from contextlib import suppress
from datetime import timedelta

import pytest

from support.checks import DeadMan, finding, section, write_check
from support.home import ROOT, wait_for
from support.released import RELEASES, unpack
from support.telegram import Telegram
from support.watch import Watch, fault, silent, well


@pytest.fixture
def watch(home, telegram):
    return Watch(home, telegram)


# Every trouble is named


def test_a_new_trouble_of_an_acknowledged_thing_is_news_and_new_figures_are_not(watch):
    watch.check("pool", fault("tank", "full", "tank is 96% full"))
    watch.after()
    assert watch.press("Ack")["done"]
    watch.check("pool", fault("tank", "full", "tank is 97% full"))
    assert watch.after(13 * 60) == ""
    watch.check("pool", fault("tank", "data errors", "tank has 412 data errors"))
    assert watch.after() == "⛔ pool: tank has 412 data errors"


@pytest.mark.slow
def test_a_host_that_dies_is_news_although_its_blindness_was_acknowledged(watch):
    watch.check("nas", well("tank"), finding("⚠", "cannot see SMART on nas", id="smart", unverified=True))
    assert [watch.after(), watch.after(60)] == ["", "⛔ I cannot see SMART on nas"]
    watch.press("Ack")
    watch.check("nas", silent("nas"))
    assert [watch.after(), watch.after(2)] == ["", "⛔ nas does not answer\nIt began 2 min ago."]


@pytest.mark.slow
def test_no_number_of_earlier_alerts_holds_one_back(watch):
    lines = []
    for name in "web", "db", "cache", "mail", "dns", "vpn", "tank":
        lines.append(fault(name, "broken"))
        watch.check("dock", *lines)
        assert watch.after(20) == f"⛔ dock: {name} is broken"


@pytest.mark.slow
def test_a_plain_line_about_another_guest_is_news_and_another_percentage_is_not(home, watch):
    watch.check("pve", "⛔ VM 101 is down", "⛔ storage is at 91%", "⛔ load 12 is too high")
    watch.after()
    home.ok("anna-watch", "ack", "pve")
    watch.check("pve", "⛔ VM 102 is down", "⛔ storage is at 92%", "⛔ load 14 is too high")
    assert watch.after() == "⛔ pve: VM 102 is down\n✅ Cleared after 1 min: pve: VM 101 is down"


@pytest.mark.slow
def test_a_count_of_errors_that_doubles_is_news_at_most_every_six_hours(watch):
    def at(errors, minutes):
        facts = {"metrics": {"errors": errors, "size": errors * 9}, "counts": ["errors"]}
        watch.check("pool", fault("tank", "errors", f"tank has {errors} errors", **facts))
        return watch.after(minutes)

    at(10, 1)
    watch.press("Ack")
    assert at(19, 60) == ""
    assert at(20, 60).startswith(
        "⛔ pool: tank has 20 errors\nIt has grown since I told you: errors from 10 to 20."
    )
    assert at(80, 300) == ""
    assert "from 20 to 81" in at(81, 61)


@pytest.mark.slow
def test_ten_thousand_faults_are_one_alert_and_one_all_clear(home, watch):
    line = """'{"mark": "⛔", "id": "vm%g", "state": "stopped", "text": "a guest has stopped"}'"""
    for number in range(21):
        watch.check(f"pve{number}", then=f"seq -f {line} 500")
    watch.check("cellar", fault("water", "rising", urgent=True), fault("pump", "dry"))
    alert = watch.after(due=False)
    assert alert.startswith("⛔ cellar: water is rising\n⛔ cellar: pump is dry") and "10500" in alert
    assert "10502 faults" in watch.press("Ack")["text"]
    for number in range(21):
        watch.check(f"pve{number}", "OK all run")
    assert watch.after(due=False).startswith("✅ Cleared after 1 min: a guest has stopped (10500 times")


def test_the_logs_that_there_are_get_shown(watch):
    names = ["web", "db", "cache", "mail", "dns", "vpn"]
    logs = {name: f"{name} lost its key" if name not in ("web", "db") else "" for name in names}
    watch.check("dock", *(fault(name, f"{name}ish", detail=log) for name, log in logs.items()))
    alert = watch.after()
    assert all(f"> {log}" in alert for log in logs.values() if log)


def test_an_all_clear_gives_that_things_own_state_or_none(watch):
    updates = finding("⚠", "3 updates are waiting", id="updates")
    watch.check("dock", fault("web", "exited"), fault("smbd", "failed"), updates)
    watch.after()
    watch.check("dock", well("web"), updates)
    assert watch.after().splitlines() == [
        "✅ Cleared after 1 min: dock: web is exited",
        "Now: dock: web is well",
        "✅ Cleared after 1 min: dock: smbd is failed",
    ]


def test_a_fault_from_before_the_phone_is_sent_once_there_is_one(home):
    with Telegram() as telegram:
        watch = Watch(home, telegram)
        watch.check("pool", fault("tank", "DEGRADED"))
        assert watch.after() == ""
        telegram.connect(home)
        assert [watch.after(5), watch.after()] == ["⛔ pool: tank is DEGRADED\nIt began 5 min ago.", ""]


@pytest.mark.slow
def test_every_new_warning_is_named_on_some_morning_and_again_when_it_worsens(home, watch):
    def morning(*lines):
        watch.check("nas", *lines)
        watch.after(24 * 60)
        home.ok("anna-digest")
        return watch.telegram.texts[-1]

    def disk(state, sectors):
        facts = {"metrics": {"sectors": sectors}, "counts": ["sectors"]}
        return finding("⚠", f"sda has {sectors} {state} sectors", id="sda", state=state, **facts)

    others = [finding("⚠", f"{name} is odd", id=name) for name in map("part-{}".format, "abcdefghijklmnopq")]
    first, second = (morning(*others, disk("moved", 8)) for _ in range(2))
    assert "which I will name tomorrow" in first and "sda has 8" not in first
    assert "sda has 8 moved" in second and "part-a" not in second
    assert "sda" not in morning(disk("moved", 15))
    assert "sda has 16 moved" in morning(disk("moved", 16))
    assert "sda has 2 pending" in morning(disk("moved", 16), disk("pending", 2))


# An answer covers what it answered


@pytest.mark.slow
def test_a_mute_under_one_heartbeat_does_not_silence_a_leak(home, watch):
    home.ok("anna-alert", "beat", "dump", "--within", "10min")
    home.ok("anna-alert", "raise", "smartd", "--warn", "sda is warm")
    watch.after()
    assert "dump has not run" in watch.after(15)
    assert watch.press("Mute 1d")["done"]
    assert "muted smartd until" in home.ok("anna-act", "mute", "smartd", "1d")
    assert home.ok("anna-watch", "muted") == "beat:dump\nsmartd\n"
    home.ok("anna-alert", "raise", "smartd", "sda is failing")
    home.ok("anna-alert", "raise", "cellar", "--urgent", "water on the floor")
    assert watch.after() == "⛔ inbound: cellar: water on the floor"
    assert watch.telegram.sent[-1]["disable_notification"] is False
    home.ok("anna-watch", "unmute", "smartd")
    assert "sda is failing" in watch.after()


@pytest.mark.slow
def test_a_button_covers_its_own_message_and_no_other(home, watch):
    watch.check("dock", fault("web", "exited"))
    watch.after()
    first = watch.telegram.sent[-1]
    watch.check("dock", fault("web", "exited"), fault("db", "exited"))
    watch.after()
    watch.press("Ack", first)
    assert watch.after(12 * 60) == "⛔ Still open after 12 h: dock: db is exited"
    watch.press("Mute 2h")
    watch.check("dock", fault("web", "exited"), fault("db", "paused"), fault("tank", "full"))
    assert watch.after() == "⛔ dock: tank is full"
    assert "db is paused (muted)" in home.ok("anna-status")
    assert "db is paused (muted)" in home.ok("anna-brief")


def test_one_thing_is_muted_by_its_name(home, watch):
    watch.check("dock", well("docker:web"), well("docker:db"))
    watch.check("nas", well("docker:web"))
    watch.after()
    assert "dock/docker:web, nas/docker:web" in home.refused("anna-watch", "mute", "web", "1h")
    assert home.ok("anna-watch", "mute", "dock/web", "1h").startswith("muted dock/docker:web until")
    watch.check("dock", fault("docker:web", "exited"), fault("docker:db", "exited"))
    assert watch.after() == "⛔ dock: docker:db is exited"


@pytest.mark.slow
def test_a_maintenance_window_comes_each_week_and_what_outlasts_it_is_told(home, watch):
    said = home.ok("anna-watch", "mute", "all", "90min", "--from", "every", "thursday", "11:00")
    assert said.startswith("muted all from 2026-11-05 11:00 until 2026-11-05 12:30, and again every")
    assert home.ok("anna-watch", "muted") == "" and "all from" in home.ok("anna-watch", "muted", "--until")
    for minutes in 55, 7 * 24 * 60 - 87:
        watch.check("dock", well("web"))
        watch.after(minutes)
        watch.check("dock", fault(f"web{minutes}", "exited"))
        assert [watch.after(), watch.after(83)] == ["", ""]
        assert watch.after(2).startswith(f"⛔ dock: web{minutes} is exited\nIt began 85 min ago.")
        watch.check("dock", well("web"))
        assert watch.after().startswith("✅")
    assert "window is removed" in home.ok("anna-watch", "unmute", "all")


@pytest.mark.parametrize(
    ("words", "period"),
    [
        ("2h --from tomorrow 02:00", "from 2026-11-06 02:00 until 2026-11-06 04:00"),
        ("01:30 --from saturday 23:00", "from 2026-11-07 23:00 until 2026-11-08 01:30"),
        ("sunday 09:00 --from=friday 18:00", "from 2026-11-06 18:00 until 2026-11-08 09:00"),
    ],
)
def test_a_mute_from_a_later_time(home, watch, words, period):
    home.now += timedelta(seconds=40)
    assert home.ok("anna-watch", "mute", "disk", *words.split()) == f"muted disk {period}\n"


def test_a_mute_that_would_end_before_it_begins_is_refused(home, watch):
    words = ["mute", "disk", "friday", "09:00", "--from", "sunday", "02:00"]
    assert "before it begins" in home.refused("anna-watch", *words)
    assert "mute NAME WHEN" in home.refused("anna-watch", "mute", "disk", "2h", "--from")


# What was there and is gone


@pytest.mark.slow
def test_a_lasting_thing_that_vanishes_is_a_fault_until_it_is_expected(home, watch):
    facts = {"lasting": True, "name": "pool tank", "host": "nas"}
    watch.check("pools", fault("tank", "DEGRADED", **facts), well("rpool", lasting=True), well("usb"))
    watch.after()
    watch.check("pools", well("rpool", lasting=True))
    assert "⛔ pool tank on nas is gone" in section(home, "pools")
    assert watch.after() == "⛔ pools: pool tank on nas is gone"
    assert watch.press("Expected")["text"] == "I no longer expect pool tank"
    assert section(home, "pools") == ["OK rpool is well"] and "tank" not in home.ok("anna-status")
    assert watch.after(13 * 60) == ""
    assert "rpool" in home.refused("anna-watch", "retire", "pools", "tank")
    home.ok("anna-watch", "retire", "pools", "rpool")
    assert watch.after() == ""
    watch.check("pools", "OK no pools")
    assert watch.after() == ""


@pytest.mark.slow
@pytest.mark.parametrize(
    "blind",
    [
        finding("⚠", "zpool hangs", id="zfs", hides=["pools"], unverified=True),
        finding("⚠", "the check failed", unverified=True),
    ],
)
def test_only_a_look_that_saw_that_part_whole_finds_a_thing_gone(watch, blind):
    watch.check("nas", well("tank", lasting=True, part="pools"), fault("old", "full", part="pools"))
    watch.after()
    watch.check("nas", blind)
    assert watch.after() == ""
    watch.check("nas", finding("⚠", "no SMART", id="smart", hides=["disks"], unverified=True))
    assert watch.after() == "⛔ nas: tank is gone\n✅ Cleared after 2 min: nas: old is full"


@pytest.mark.parametrize("left", ["nothing", "an empty folder"])
@pytest.mark.slow
def test_checks_that_vanish_are_a_fault_and_stop_the_pings(home, watch, left):
    with DeadMan() as service:
        home.ok("anna-record", "init")
        home.configure(watch={"ping_url": service.url, "ping_when": "alive"})
        watch.check("pool", well("tank"))
        watch.check("dock", well("web"))
        watch.after()
        kept = (home.record / "checks").rename(home.base / "checks")
        if left == "an empty folder":
            (home.record / "checks").mkdir()
        assert watch.after(15).startswith("⛔ your checks are gone") and service.pings == 1
        shutil.copytree(kept, home.record / "checks", dirs_exist_ok=True)
        assert watch.after(15).startswith("✅") and service.pings == 2


# An event is kept until it has been told


@pytest.mark.slow
def test_further_texts_of_one_name_are_gathered_and_none_is_lost(home, watch):
    home.ok("anna-alert", "raise", "zed:tank", "sda DEGRADED")
    home.ok("anna-alert", "raise", "zed:tank", "sda FAULTED")
    assert watch.after() == "⛔ inbound: zed:tank: sda DEGRADED\n⛔ inbound: zed:tank: sda FAULTED"
    watch.press("Ack")
    for disk in "sdb", "sdc":
        home.ok("anna-alert", "raise", "zed:tank", f"{disk} FAULTED")
        assert watch.after() == ""
    assert watch.after(13) == "⛔ inbound: zed:tank: sdb FAULTED\n⛔ inbound: zed:tank: sdc FAULTED"
    assert watch.after(15) == ""


@pytest.mark.slow
@pytest.mark.parametrize("then", ["raise door --warn ajar", "clear door"])
def test_a_raise_that_is_withdrawn_before_the_next_look_is_still_heard(home, watch, then):
    home.ok("anna-alert", "raise", "door", "forced open")
    home.ok("anna-alert", *then.split())
    said = watch.after()
    assert said.startswith("⚠ Reported, and since withdrawn: inbound: door: forced open")
    assert ("Still a warning: inbound: door: ajar" in said) == ("ajar" in then)
    assert watch.after(15) == "" and watch.picture()["faults"] == []


# One bad element costs only itself


def test_one_odd_date_costs_only_itself(home, watch):
    changes = [{"ts": "Mon Jan 4 07:55:01 UTC 2027", "text": "rebooted"}]
    watch.check("odd", well("system", host="nas", changes=changes, metrics={"load": 1}))
    watch.check("pool", fault("tank", "FAULTED", host="nas"))
    assert watch.after() == "⛔ pool: tank is FAULTED"
    assert "Mon Jan 4" in home.ok("anna-status") and "load" in home.ok("anna-history", "odd")


def test_a_watch_that_crashes_still_sends_the_bare_lines_once(home, watch):
    for folder in "bin", "lib", "hooks":
        shutil.copytree(ROOT / folder, home.base / "anna" / folder)
    follow = home.base / "anna/lib/exec/anna-follow"
    follow.write_text(
        follow.read_text().replace("    apply_mutes(lab, now)\n    hand_on", "    1 / 0\n    hand_on")
    )
    watch.check("pool", fault("tank", "FAULTED"))
    for _ in range(2):
        assert "ZeroDivisionError" in home.refused(home.base / "anna/bin/anna-watch", "--due")
    [text] = watch.telegram.texts
    assert text.startswith("⛔ The watch has failed") and text.endswith("\n⛔ pool: tank is FAULTED")


def test_a_suspended_run_holds_up_no_other_and_its_stale_look_counts_for_nothing(home, watch):
    began, go_on = home.base / "began", home.base / "go-on"
    watch.check("pool", well("tank"), then=f"touch {began}; until [ -e {go_on} ]; do sleep 0.1; done")
    by_hand = home.start("anna-watch")
    wait_for(began.exists)
    for process in home.processes():
        with suppress(ProcessLookupError):
            os.kill(process, signal.SIGSTOP)
    (home.record / "checks/pool").unlink()
    watch.check("pool", fault("tank", "FAULTED"))
    assert "⛔ pool: tank is FAULTED" in watch.after() + "".join(watch.telegram.texts)
    go_on.touch()
    for process in home.processes():
        with suppress(ProcessLookupError):
            os.kill(process, signal.SIGCONT)
    by_hand.communicate()
    assert not any(text.startswith("✅") for text in watch.telegram.texts)


@pytest.mark.slow
def test_a_run_that_cannot_get_the_lock_says_so(home, watch):
    watch.check("pool", fault("tank", "FAULTED"))
    with home.write(home.state / "faults.lock", "").open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        faster = {"FAKETIME": "+0 x10"}
        assert "holds its lock" in home.refused("anna-watch", "--due", env=faster, at=home.now)
    assert "holds its lock" in watch.telegram.texts[0] and "tank is FAULTED" in watch.telegram.texts[0]


@pytest.mark.slow
def test_a_clock_that_falls_back_is_told_and_the_watch_goes_on(watch):
    watch.check("pool", well("tank"), every="")
    watch.after()
    assert "clock went back from Thu 2026-11-05 10:11 to Wed 2026-11-04 10:11" in watch.after(-24 * 60)
    watch.check("pool", fault("tank", "FAULTED"), every="")
    assert watch.after(15) == "⛔ pool: tank is FAULTED"


# Upgrading


def test_a_clock_that_was_far_ahead_ends_no_mute(home, watch):
    watch.check("pool", well("tank"))
    home.ok("anna-watch", "mute", "pool", "2d")
    home.ok("anna-watch", at=home.now + timedelta(days=400))
    assert home.ok("anna-watch", "muted") == "pool\n"


@pytest.mark.slow
def test_what_the_last_release_told_acknowledged_and_muted_stays_so(home, watch):
    old = unpack(RELEASES[2], home.base / "released") / "bin/anna-watch"
    unseen = finding("⚠", "Permission denied", unverified=True, host="far")
    write_check(
        home, "pool", finding("⛔", "tank is 96% full", id="tank", state="ONLINE"), "⛔ VM 101 is down"
    )
    write_check(home, "printer", "⛔ out of paper")
    write_check(home, "far-units", unseen)
    write_check(home, "far-pool", unseen)
    home.ok(old, "mute", "printer", "+2d")
    home.ok(old)
    alert = watch.telegram.sent[-1]
    home.now += timedelta(hours=1)
    home.ok(old)
    home.ok(old, "ack", "far")
    assert len(watch.telegram.texts) == 2
    write_check(home, "pool", fault("tank", "full", "tank is 96% full, and growing"), "⛔ VM 101 is down")
    assert [watch.after(), watch.after(15)] == ["", ""]
    assert home.ok("anna-watch", "muted", "--until") == "printer until 2026-11-07 10:10\n"
    assert json.loads(home.ok("anna-watch", "muted", "--json"))["until"] == "2026-11-07T10:10:00+00:00"
    assert "acknowledged 2 faults" in watch.press("Ack", alert)["text"]
    assert watch.after(13 * 60) == ""
    write_check(home, "pool", well("tank"), "⛔ VM 101 is down")
    assert watch.after(15).startswith("✅ Cleared after 15 h: pool: tank is 96% full")
    assert list(home.state.rglob("*.damaged-*")) == []
