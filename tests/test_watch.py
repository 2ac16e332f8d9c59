import json
from datetime import datetime, timedelta

import pytest

from support.checks import DeadMan, disk_at, finding, json_lines, write_check

DEGRADED = "⛔ pool: tank is degraded, 1 error"
HEALTHY = "OK pool: tank is online"


@pytest.fixture
def home(home):
    disk_at(home, 41)
    home.configure(watch={"every_min": 30, "repeat_min": 0})
    home.now = datetime(2026, 11, 5, 10, 10, 10)
    return home


@pytest.fixture
def next_round(home, telegram):
    """Run the round that is due next, with the pool's check printing these lines. Gives what was sent."""

    def run(*lines, then="", hours=0.5):
        if lines or then:
            write_check(home, "pool", *lines, then=then)
        home.now += timedelta(hours=hours)
        before = len(telegram.texts)
        home.ok("anna-watch")
        assert len(telegram.texts) <= before + 1
        return "".join(telegram.texts[before:])

    return run


@pytest.mark.slow
def test_a_fault_appears_changes_its_number_breaks_clears_flaps_and_recovers(home, next_round):
    assert next_round(DEGRADED) == DEGRADED
    assert next_round("⛔ pool: tank is degraded, 14 errors") == ""
    home.configure(watch={"often_off": ["pool"]})
    assert next_round(HEALTHY, then="exit 1") == ""
    (home.record / "checks/pool").chmod(0o600)
    assert next_round() == ""
    assert next_round(HEALTHY, hours=1.5) == (
        "✅ Cleared after 3 h: pool: tank is degraded, 14 errors\nNow: pool: tank is online"
    )
    assert next_round(DEGRADED, hours=1) == (
        f"{DEGRADED}\nThis last happened on Thu 2026-11-05 10:40, 4 h ago.\n"
        "It is flapping, so I will say no more until it has stayed away for 1 h."
    )
    assert [next_round(line) for line in (HEALTHY, DEGRADED, HEALTHY)] == [""] * 3
    assert next_round(HEALTHY).startswith("✅ Cleared after 90 min")
    assert next_round(DEGRADED, hours=24 * 9) == (
        f"{DEGRADED}\nThis last happened on Thu 2026-11-05 14:40, 9 days ago."
    )


@pytest.mark.slow
def test_another_fault_in_the_same_section_is_news_and_a_warning_is_not(next_round):
    first, second = "⛔ pool: sda1 on 10.0.0.1 failed", "⛔ pool: sda1 on 10.0.0.2 failed"
    assert next_round(first, "⚠ pool: getting full") == first
    assert next_round(first, second) == second
    assert next_round(second).endswith(f"{first[2:]}\nStill open: {second[2:]}")
    assert next_round("⛔ tank is gone") == f"⛔ pool: tank is gone\nIt replaces: {second[2:]}"


@pytest.mark.slow
def test_a_check_that_was_removed_is_not_said_to_have_recovered(home, next_round):
    next_round(DEGRADED)
    (home.record / "checks/pool").unlink()
    assert next_round().startswith("The check pool was removed")


@pytest.mark.slow
def test_a_muted_fault_is_told_only_once_the_mute_is_over(home, next_round):
    write_check(home, "pool", DEGRADED)
    assert home.ok("anna-watch", "mute", "pool", "+2d") == "muted pool until 2026-11-07 10:10\n"
    assert home.ok("anna-watch", "muted") == "pool\n"
    assert next_round() == ""
    assert next_round(hours=72) == f"{DEGRADED}\nIt began 3 days ago."
    assert home.ok("anna-watch", "muted") == ""


def test_unmute_and_the_refusals(home):
    home.ok("anna-watch", "mute", "disk", "in", "2", "hours")
    assert home.ok("anna-watch", "unmute", "disk") == "unmuted disk\n"
    assert "not muted" in home.refused("anna-watch", "unmute", "disk")
    assert "no section dsik" in home.refused("anna-watch", "mute", "dsik", "+1d")
    assert "someday" in home.refused("anna-watch", "mute", "disk", "someday")
    assert "mute NAME WHEN" in home.refused("anna-watch", "mute", "disk")
    assert "bot role" in home.refused("anna-watch", "mute", "disk", "+1d", env={"ANNA_ROLE": "bot"})
    assert home.ok("anna-watch", "muted") == ""


def test_an_alert_names_what_the_gate_let_through_on_that_host(home, next_round):
    def call(command, hours_ago):
        payload = {"hook_event_name": "PreToolUse", "tool_name": "Bash", "tool_input": {"command": command}}
        home.hook("anna-gate-hook", at=home.now - timedelta(hours=hours_ago), **payload)

    call("ssh nas sudo reboot", 3)  # held
    switch = home.write(home.state / "gate-off", "")
    call("ssh nas sudo apt upgrade", 30)
    call("ssh nas sudo systemctl restart smbd", 2)
    call("ssh nas2 sudo reboot", 1)
    call("sudo apt install cowsay", 1)
    switch.unlink()
    disk_at(home, 97)
    assert next_round("⛔ pool tank on nas.lan is DEGRADED") == (
        "⛔ disk: / 97%\nThe gate let through in the past day:\n"
        "- Thu 09:10 on local: sudo apt install cowsay\n\n"
        "⛔ pool tank on nas.lan is DEGRADED\nThe gate let through in the past day:\n"
        "- Thu 08:10 on nas: ssh nas sudo systemctl restart smbd"
    )


@pytest.mark.slow
def test_annas_own_faults_are_watched(home, next_round):
    switch = home.write(home.state / "gate-off", "")
    assert next_round().startswith("⛔ anna: the gate is switched off; fix: ")
    switch.unlink()
    assert next_round().startswith("✅ Cleared after 30 min: anna: the gate is switched off")


@pytest.mark.slow
def test_when_no_check_can_run_nothing_has_recovered(home, next_round):
    next_round(DEGRADED)
    folder = (home.record / "checks").rename(home.base / "checks")
    home.write(home.record / "checks", "a file in the folder's place")
    assert next_round().startswith("⛔ anna-checks cannot run")
    assert "pool was not run, as anna-checks failed" in home.run("anna", "status").stdout
    (home.record / "checks").unlink()
    folder.rename(home.record / "checks")
    assert "pool" not in next_round()


@pytest.mark.slow
def test_a_check_that_was_missed_is_given_its_true_cause(home, next_round):
    home.ok("anna-install")
    next_round(DEGRADED)
    (home.record / "checks/pool").chmod(0o600)
    next_round()
    assert "pool was not run; is its file executable?" in home.run("anna", "status").stdout
    home.record.rename(home.base / "unmounted")
    assert "the record is gone" in next_round()
    status = home.run("anna", "status").stdout
    assert "pool was not run, as the record is gone" in status
    assert "executable" not in status


@pytest.mark.slow
def test_an_alert_that_cannot_be_queued_or_sent_arrives_later_and_once(home, telegram, next_round):
    write_check(home, "pool", DEGRADED)
    blocked = home.write(home.state / "outbox", "a file in the folder's place")
    telegram.outage = 502
    assert home.run("anna-watch").returncode == 1
    blocked.unlink()
    assert next_round(hours=0.1) == ""
    telegram.outage = None
    home.ok("anna-notify", "--flush")
    assert next_round(hours=0.1) == ""
    assert telegram.texts == [DEGRADED]


@pytest.mark.slow
def test_rounds_at_once_with_a_damaged_memory_and_a_typo_in_the_config_alert_once(home, telegram):
    write_check(home, "pool", DEGRADED)
    home.ok("anna-config", "--dump")
    home.write(home.config_file, home.config_file.read_text() + "[oops\n")
    home.write(home.state / "watch/faults.json", "{")
    for child in [home.start("anna-watch") for _ in range(2)]:
        child.communicate()
        assert child.returncode == 0
    assert [text[0] for text in telegram.texts] == ["⚠", "⚠", "⛔"]
    assert [file.read_text() for file in home.state.glob("watch/faults.json.damaged-*")] == ["{"]


@pytest.mark.slow
def test_only_a_healthy_round_pings_the_dead_man_service(home, next_round):
    with DeadMan() as service:
        home.configure(watch={"ping_url": f"{service.url}/private-id"})
        next_round(HEALTHY)
        next_round(DEGRADED)
        assert service.pings == 1
        home.ok("anna-watch", "mute", "pool", "tomorrow")
        service.status = 500
        refusal = home.refused("anna-watch")
        assert service.pings == 2
        assert "watch.ping_url" in refusal and "private-id" not in refusal


SAME = [
    ("/ 96%", "/ 100%"),
    ("1 process is stuck", "12 processes are stuck"),
    ("1 entry, 900MB free", "3 entries, 1.2 GiB free"),
    ("down for 59 min", "down for 1h20m"),
    ("at -3.5 °C", "at 2 °C"),
    ("since 2026-11-05T08:00:00Z", "since 2026-12-01 09:30"),
    ("since Thu Nov 5 08:00", "since Tue Dec 1 09:30"),
    ("job 3fa9c2d1-0b1e-4c1a-9c55-0123456789ab failed", "job deadbee7-0000-4c1a-9c55-0123456789ff failed"),
]
DIFFERENT = [
    ("sda1 failed", "sda2 failed"),
    ("node-1 is down", "node-2 is down"),
    ("10.0.0.1 is down", "10.0.0.2 is down"),
    ("tank is DEGRADED", "tank is FAULTED"),
    ("3 disks failed", "3 fans failed"),
    ("диск сломан", "сеть сломана"),
]


def test_which_lines_are_the_same_fault(home):
    pairs = SAME + DIFFERENT
    write_check(home, "pool", *(f"⛔ {line}" for pair in pairs for line in pair))
    shapes = [found["shape"] for found in json_lines(home.ok("anna-checks", "--json", "pool"))]
    assert [pair for n, pair in enumerate(pairs) if shapes[2 * n] == shapes[2 * n + 1]] == SAME


# Which fault is which


@pytest.mark.slow
def test_lines_that_differ_only_in_a_number_are_followed_each_by_its_own(next_round):
    down = "⛔ VM {} is down".format
    assert next_round(down(101), down(102)) == "⛔ pool: VM 101 is down\n⛔ pool: VM 102 is down"
    assert next_round(down(102)).startswith("✅ Cleared after 30 min: pool: VM 101 is down\n")
    assert next_round(down(103)) == "⛔ pool: VM 103 is down\n✅ Cleared after 60 min: pool: VM 102 is down"


@pytest.mark.slow
def test_a_long_line_that_ends_unverified_clears_nothing(next_round):
    next_round(DEGRADED)
    assert next_round(f"⚠ {'no answer ' * 50}(unverified)") == ""
    assert next_round(HEALTHY).startswith("✅ Cleared")


def test_one_host_recovers_while_another_is_unverified(next_round):
    next_round(finding("⛔", "a is down", id="a"), finding("⛔", "b is down", id="b"))
    said = next_round(finding("⚠", "a is silent", id="a", unverified=True), finding("OK", "b is up", id="b"))
    assert said == "✅ Cleared after 30 min: pool: b is down\nNow: pool: b is up"


@pytest.mark.slow
def test_a_flood_of_faults_is_one_short_alert_with_the_urgent_first(home, telegram, next_round):
    for number in range(20):
        write_check(home, f"many{number}", *(f"⛔ guest {guest} {'is down ' * 40}" for guest in range(50)))
    said = next_round(finding("⛔", "the cellar is flooded", id="water", urgent=True))
    assert (
        said.startswith("⛔ pool: the cellar is flooded")
        and "1000 guests are down" in said
        and len(said) < 4096
    )
    assert "many" not in next_round(hours=0.1)


# Blindness


def unseen(host):
    return finding("⚠", "Permission denied (publickey)", unverified=True, host=host)


@pytest.mark.slow
def test_a_host_that_stays_unverified_is_one_fault_that_clears(home, telegram, next_round):
    home.configure(watch={"urgent": ["pool"]})
    write_check(home, "units", unseen("root@nas.lan"))
    assert [next_round(unseen("nas")) for _ in range(2)] == ["", ""]
    said = next_round()
    assert said.startswith("⛔ I cannot see pool, units on nas: Permission denied") and said.count("⛔") == 1
    assert 'add "nas" to watch.often_off' in said
    assert not any(
        fault["urgent"] for fault in json.loads((home.state / "watch/round.json").read_text())["faults"]
    )
    write_check(home, "units", "OK fine")
    assert next_round(HEALTHY).startswith("✅ Cleared after 30 min: I cannot see pool, units on nas")


@pytest.mark.slow
@pytest.mark.parametrize("exempt", ["laptop", "pool"])
def test_what_is_often_off_may_stay_unverified(home, next_round, exempt):
    home.configure(watch={"often_off": [exempt]})
    assert [next_round(unseen("laptop.lan"), hours=1) for _ in range(3)] == [""] * 3


@pytest.mark.slow
def test_alive_pings_through_a_sick_pool_but_not_when_she_cannot_speak(home, telegram, next_round):
    with DeadMan() as service:
        home.configure(watch={"ping_url": service.url, "ping_when": "alive"})
        next_round(DEGRADED)
        assert service.pings == 1
        telegram.outage = 403
        next_round("⛔ pool: tank is gone")
        assert service.pings == 1


# Repeats, acks and mutes


@pytest.mark.slow
def test_an_open_fault_is_repeated_until_its_ack_which_covers_no_later_one(home, next_round):
    home.configure(watch={"repeat_min": 720})
    next_round(DEGRADED)
    assert next_round(hours=11) == ""
    assert next_round(hours=1) == f"⛔ Still open after 12 h: {DEGRADED[2:]}"
    assert "acknowledged 1 fault in pool" in home.ok("anna-watch", "ack", "Pool")
    assert next_round(DEGRADED, "⛔ pool: the fan has stopped", hours=12) == "⛔ pool: the fan has stopped"
    assert next_round(hours=12) == "⛔ Still open after 12 h: pool: the fan has stopped"
    assert "no fault is open in disk" in home.refused("anna-watch", "ack", "disk")


@pytest.mark.parametrize("by_setting", [False, True])
@pytest.mark.slow
def test_an_urgent_fault_rings_four_times_through_quiet_hours(home, telegram, next_round, by_setting):
    home.now = datetime(2026, 11, 5, 0, 10)
    home.configure(watch={"urgent": ["pool"] if by_setting else []})
    said = [next_round(finding("⛔", "pool is lost", id="tank", urgent=not by_setting)) for _ in range(6)]
    assert [bool(text) for text in said] == [True] * 4 + [False] * 2
    assert [message["disable_notification"] for message in telegram.sent] == [False] * 4


@pytest.mark.slow
def test_a_host_is_muted_as_a_whole_and_the_list_shows_until_when(home, next_round):
    next_round(finding("OK", "pool is fine", id="tank", host="nas.lan"))
    home.ok("anna-watch", "mute", "nas", "2h")
    assert home.ok("anna-watch", "muted", "--until") == "nas until 2026-11-05 12:40\n"
    write_check(home, "units", finding("⛔", "smbd has failed", id="smbd", host="root@nas"))
    assert next_round(finding("⛔", "pool is lost", id="tank", host="nas.lan")) == ""
    assert next_round(hours=2).count("⛔") == 2


def test_status_answers_from_the_latest_round_and_says_when_that_is_old(home, next_round):
    assert "unknown" in home.ok("anna", "status")
    next_round(DEGRADED)
    write_check(home, "pool", HEALTHY)
    assert home.ok("anna", "status").startswith(f"Needs action:\n{DEGRADED}\n")
    assert "so this is old" in home.ok("anna", "status", at=home.now + timedelta(hours=3))
