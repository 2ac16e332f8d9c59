"""What `anna-watch --due` looks at when, and how soon it tells."""

import json
import time
from datetime import timedelta

import pytest

from support.checks import DeadMan
from support.home import Home, wait_for
from support.machine import StandIn
from support.sshd import HOST, Sshd
from support.watch import Sites, Watch, fault, silent, well


@pytest.fixture
def watch(home, telegram):
    return Watch(home, telegram)


def test_only_what_is_due_is_looked_at_and_the_pings_keep_their_rate(home, watch):
    looks = home.base / "looks"
    with DeadMan() as service:
        home.configure(watch={"ping_url": service.url})
        for name, every in ("quick", "1min"), ("usual", ""), ("rare", "1h"):
            watch.check(name, well("it"), every=every, then=f"echo {name} >>{looks}")
        assert [watch.after(minutes) for minutes in (1, 0.1, 1, 1, 13)] == [""] * 5
        assert sorted(looks.read_text().split()) == ["quick"] * 4 + ["rare"] + ["usual"] * 2
        assert service.pings == 2


@pytest.mark.slow
def test_a_blip_is_only_counted_and_an_outage_is_timed_from_its_start(home, watch):
    with Sites() as site:
        watch.add_sites(site, ["wiki"])
        said = []
        for site.status in 200, 502, 200, 200, 502, 502, 502, 200:
            said.append(watch.after())
            if len(said) == 2:
                assert "(this may be a blip)" in home.ok("anna-status")
        watch.after(due=False)
    assert [text[:1] for text in said] == ["", "", "", "", "", "", "⛔", "✅"]
    assert said[6].endswith("\nIt began 2 min ago.") and said[7].startswith("✅ Cleared after 3 min")
    uptime = json.loads(home.ok("anna-history", "--uptime", "wiki", "--json"))
    assert (round(uptime["percent"]), uptime["outages"]) == (50, 2)


@pytest.mark.slow
def test_blips_that_keep_coming_are_told_once(watch):
    said = []
    for line in [silent("ap"), well("(host)")] * 5:
        watch.check("ap", line)
        said.append(watch.after())
    assert [number for number, text in enumerate(said) if text] == [6]
    assert "It has dropped out 4 times" in said[6]


@pytest.mark.slow
def test_down_min_is_the_users_and_a_run_by_hand_does_not_wait(home, watch):
    home.configure(watch={"down_min": 10, "often_off": ["laptop"]})
    watch.check("nas", silent("nas"), every="")
    watch.check("laptop", silent("laptop"))
    assert [watch.after(minutes) for minutes in (1, 9, 1)] == [
        "",
        "",
        "⛔ nas does not answer\nIt began 10 min ago.",
    ]
    watch.check("dock", silent("dock"))
    assert watch.after(due=False) == "⛔ dock does not answer"


@pytest.mark.slow
def test_a_machine_that_is_switched_off_is_told_within_minutes_without_a_login_each_minute(
    home, watch, everyday_programs
):
    (home.base / "nas").mkdir()
    machine = Home(home.base / "nas", everyday_programs)
    StandIn(machine).serve()
    link = Sshd(home, machine, remote=False)
    link.start()
    try:
        home.ok("anna-record", "init")
        home.ok("anna-add-check", "machine", "nas", "--ssh", HOST)
        assert [watch.after() for _ in range(3)] == [""] * 3
        assert (link.folder / "log").read_text().count("Accepted publickey") == 2
        link.stop()
        *before, alert = [watch.after() for _ in range(3)]
        assert before == ["", ""] and f"{HOST} does not answer" in alert and "often_off" not in alert
        assert watch.after(87) == ""
        link.start()
        assert watch.after().startswith("✅ Cleared after 90 min")
    finally:
        link.stop()


@pytest.mark.slow
def test_a_slow_check_delays_no_other_alert_and_is_not_started_twice(home, watch):
    starts, go_on = home.base / "starts", home.base / "go-on"
    watch.check("slow", well("it"), then=f"echo >>{starts}; until [ -e {go_on} ]; do sleep 0.1; done")
    watch.check("pool", fault("tank", "FAULTED"))
    first = home.start("anna-watch", "--due")
    wait_for(lambda: watch.telegram.texts)
    watch.check("dock", fault("web", "exited"))
    home.ok("anna-watch", "--due", at=home.now + timedelta(minutes=1))
    wait_for(lambda: watch.telegram.texts[1:])
    assert first.poll() is None and starts.read_text() == "\n"
    go_on.touch()
    first.communicate()
    assert watch.telegram.texts == ["⛔ pool: tank is FAULTED", "⛔ dock: web is exited"]


@pytest.mark.slow
def test_under_real_timers_a_site_that_stops_is_told_within_three_minutes_and_a_blip_is_not(
    home, telegram, systemd
):
    watch = Watch(home, telegram)
    home.now = None
    with Sites() as wiki, Sites() as blog:
        watch.add_sites(wiki, ["wiki"])
        watch.add_sites(blog, ["blog"])
        home.ok("anna", "start")
        home.ok("anna-watch", "mute", "anna", "1h")  # this home has no bot that listens
        systemd.ctl("stop", "anna-tg-direct.service")
        # The worst moment is just after a look.
        wait_for(lambda: wiki.requests > 1 and blog.requests > 1, seconds=90)
        wiki.shutdown()
        wiki.server_close()
        stopped, blog.status = time.monotonic(), 502
        wait_for(lambda: blog.requests >= 4, seconds=90)  # a look tries twice
        blog.status = 200
        wait_for(lambda: telegram.texts, seconds=240)
        waited = time.monotonic() - stopped
    print(f"the alert took {waited:.0f} s")
    [alert] = telegram.texts
    assert "wiki" in alert and "blog" not in alert
    # Counted in looks, since a busy machine may take any time over the last of them.
    assert blog.requests <= 6 and systemd.show("anna-watch.timer", "AccuracyUSec") == "1s"
    assert "OnUnitActiveUSec=57s" in systemd.show("anna-watch.timer", "TimersMonotonic")
