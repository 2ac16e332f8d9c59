"""The ready-made checks under the watch: what reaches the phone when a stand-in machine changes."""

from datetime import datetime, timedelta

import pytest

from support.checks import json_lines
from support.machine import StandIn, says
from support.released import RELEASES, unpack

WELL = "  pool: tank\nerrors: No known data errors"


@pytest.fixture
def box(home, telegram):
    home.now = datetime(2026, 11, 5, 10)
    home.configure(watch={"diagnose_per_day": 0})
    return StandIn(home)


@pytest.fixture
def news(home, telegram):
    """The messages of the next round."""

    def news(watch="anna-watch"):
        before = len(telegram.texts)
        home.now += timedelta(minutes=15)
        home.ok(watch)
        return "\n".join(telegram.texts[before:])

    return news


@pytest.mark.slow
def test_a_full_pool_that_is_acknowledged_then_has_data_errors_and_then_fails_to_import(home, box, news):
    box.pools(tank=("ONLINE\t96%", WELL))
    home.ok("anna-add-check", "zfs", "pools", "--ssh", "nas")
    assert "pool tank on nas is 96% full" in news()
    home.ok("anna-watch", "ack", "all")
    box.pools(tank=("ONLINE\t97%", "  pool: tank\nerrors: 412 data errors"))
    sent = news()
    assert "pool tank on nas has 412 data errors" in sent and "full" not in sent
    box.pools(other=("ONLINE\t1%", WELL.replace("tank", "other")))
    sent = news()
    assert "pool tank on nas is gone" in sent and "✅" not in sent


@pytest.mark.slow
def test_a_container_that_ran_for_weeks_is_missed_until_it_is_expected(home, box, news):
    box.answers("docker", ps=says("wiki Up 3 weeks\nmail Up 2 days\ntrial Up 9 minutes"))
    home.ok("anna-add-check", "machine", "nas", "--ssh", "nas")
    assert news() == ""
    box.answers("docker", ps=says("mail Exited (0) 1 minute ago"))
    sent = news()
    assert "container wiki on nas is gone" in sent and "trial" not in sent
    assert "container mail on nas has exited, with status 0" in sent
    for name in "wiki", "mail":
        home.ok("anna-watch", "retire", "nas", f"docker:{name}")
    assert "⛔" not in news() + home.ok("anna-checks", "nas")


@pytest.mark.slow
def test_muting_a_host_covers_its_pools_and_the_advice_to_ignore_works(home, box, news):
    box.write("/sys/class/thermal/thermal_zone0/temp", "114000")
    advice = home.ok("anna-add-check", "machine", "storage", "--ssh", "nas").split("`")[1]
    home.ok(*advice.split())
    assert news() == ""
    home.ok("anna-watch", "mute", "nas", "+2h")
    box.pools(tank=("FAULTED\t-", ""))
    assert news() == ""
    home.ok("anna-watch", "unmute", "nas")
    assert "pool tank on nas is FAULTED" in news()


@pytest.mark.slow
def test_a_unit_breaks_after_a_package_changes_and_one_alert_explains_it(home, box, news):
    box.program("systemctl", "")
    box.prints("dpkg-query", "samba 4.17.1 installed")
    home.ok("anna-add-check", "machine", "nas", "--ssh", "nas")
    assert news() == ""
    box.prints("dpkg-query", "samba 4.18.0 installed")
    box.answers("systemctl", list_units=says("smbd.service loaded failed failed Samba"))
    box.prints(
        "journalctl", "Starting smbd.service...\nUnknown parameter\nsmbd.service: Failed with result 'x'."
    )
    sent = news()
    assert "smbd.service on nas has failed\n> Unknown parameter\n" in sent
    assert "package samba 4.17.1 → 4.18.0" in sent
    box.switch_off()
    sent = news()
    assert "nas does not answer: there is no route to it" in sent and "✅" not in sent


@pytest.mark.slow
def test_an_upgrade_announces_nothing_twice_and_keeps_the_history(home, box, news):
    released = unpack(RELEASES[2], home.base / "released") / "bin"
    del home.settings["watch"]["diagnose_per_day"]
    home.configure()
    box.mount("/srv", 99)
    box.mount("/old", 10)
    box.pools(tank=("ONLINE\t96%", WELL), spare=("ONLINE\t1%", WELL.replace("tank", "spare")))
    box.link("/sys/block/sda", "../devices/ata1/block/sda")  # and it has no name in /dev/disk/by-id
    box.smart(sda={"serial_number": "S1", "smart_status": {"passed": False}, "temperature": {"current": 41}})
    box.write("/proc/mdstat", "md0 : active raid1 sda1[0]\n      100 blocks [2/1] [U_]")
    box.link("/dev/disk/by-id/md-uuid-1a", "../../md0")
    box.write("/sys/class/thermal/thermal_zone0/temp", "114000")
    box.answers("systemctl", list_units=says("smbd.service loaded failed failed Samba"))
    box.answers("docker", ps=says("web Exited (1) 2 hours ago"))
    box.program("qm", says("  101 web running 2048 32.00 77"))
    home.ok(released / "anna-add-check", "machine", "nas", "--ssh", "nas")
    box.unmount("/old")
    box.pools(tank=("ONLINE\t96%", WELL))
    box.remove("/answers/pool-spare")
    box.program("qm", says("  101 web stopped 2048 32.00 0"))
    assert "…and 2 more" in news(released / "anna-watch")
    home.ok(released / "anna-watch", "ack", "all")
    home.configure(watch={"diagnose_per_day": 0})
    assert [news() for _ in range(3)] == ["", "", ""]
    assert home.ok("anna-checks", "nas").count("⛔") == 10
    series = [one for one in json_lines(home.ok("anna-history", "nas", "--json")) if "smart" in one["id"]]
    assert [(one["id"], len(one["points"])) for one in series] == [("smart:S1", 4)]
