"""An outage is one message: needs, like faults, and the summary after a silence."""

import json

import pytest

from support.ntfy import Ntfy
from support.watch import Sites, Watch, fault, silent, well

SITES = """audiobookshelf authelia bazarr bookstack calibre freshrss gitea grafana home-assistant immich
jellyfin jellyseerr kavita lidarr mealie navidrome nextcloud paperless photoprism portainer prowlarr radarr
sonarr syncthing vaultwarden""".split()  # noqa: SIM905
EXITED = fault(
    "docker:traefik",
    "exited",
    "container traefik on dock has exited, with status 1",
    host="dock",
    detail="starting the provider\n" * 8 + "cannot read acme.json",
)


@pytest.fixture
def watch(home, telegram):
    return Watch(home, telegram)


@pytest.fixture
def sites():
    with Sites() as server:
        yield server


def set_proxy(watch, sites, is_up):
    watch.check("dock", well("docker:traefik", host="dock") if is_up else EXITED, every="")
    sites.status = 200 if is_up else 502


@pytest.mark.slow
def test_a_proxy_and_25_sites_make_one_short_alert_and_one_short_all_clear(home, watch, sites):
    set_proxy(watch, sites, is_up=True)
    watch.add_sites(sites, SITES, "--needs", "dock")
    watch.after()
    set_proxy(watch, sites, is_up=False)
    *before, alert = [watch.after() for _ in range(3)]
    assert before == ["", ""] and len(alert) <= 700
    assert alert.startswith("⛔ container traefik on dock has exited, with status 1\n")
    assert "> cannot read acme.json\n25 sites behind it answer" in alert and ", ".join(SITES) in alert
    assert list(watch.buttons()) == ["Ack", "Mute 2h", "Mute 1d"]
    for reader in ["anna-status"], ["anna-brief"], ["anna-digest", "--print"]:
        shown = home.ok(*reader)
        assert shown.count("⛔") == 1 and "25 sites behind it" in shown
    assert watch.after(15) == ""
    set_proxy(watch, sites, is_up=True)
    sites.statuses["immich"] = 502  # it is slow to start
    assert watch.after() == ""
    sites.statuses.clear()
    all_clear = watch.after()
    assert all_clear.startswith("✅ Cleared after 19 min: container traefik") and len(all_clear) <= 700
    assert ", ".join(SITES) in all_clear and watch.after() == ""


@pytest.mark.slow
def test_an_effect_that_outlasts_its_cause_is_told_on_its_own(watch, sites):
    set_proxy(watch, sites, is_up=False)
    watch.add_sites(sites, SITES[:3], "--needs", "dock")
    assert "3 sites behind it" in watch.after()
    watch.press("Ack")
    set_proxy(watch, sites, is_up=True)
    sites.statuses["bazarr"] = 502
    assert [watch.after(), watch.after()] == ["", ""]
    said = watch.after()
    assert said.startswith("⛔ ") and "bazarr" in said.splitlines()[0]
    assert "✅ Cleared after 1 min: container traefik" in said and "bazarr" not in said.partition("✅")[2]


def test_like_faults_share_a_line_without_needs(watch, sites):
    watch.add_sites(sites, SITES[:6])
    sites.status, sites.statuses = 503, {"bazarr": 200}
    alert = watch.after(due=False)
    assert alert.startswith("⛔ 5 sites answer") and alert.count("\n") == 0
    assert alert.endswith(": audiobookshelf, authelia, bookstack, calibre, freshrss")


@pytest.mark.slow
def test_an_old_fault_is_not_taken_for_the_cause_of_a_new_one(watch):
    watch.check("dock", fault("disk", "full"))
    watch.check("wiki", well("page"), needs=["dock"])
    watch.after()
    watch.check("wiki", fault("page", "blank"), needs=["dock"])
    assert watch.after(60) == "⛔ wiki: page is blank"


@pytest.mark.slow
def test_a_mute_covers_what_needs_the_muted_check_and_nothing_else(home, watch):
    def lab(dock, others):
        watch.check("dock", dock)
        watch.check("proxy", others, needs=["dock"])
        watch.check("wiki", others, needs=["proxy"])
        watch.check("mail", others)

    lab(well("system"), well("page"))
    home.ok("anna-watch", "mute", "dock", "2h")
    lab(silent("dock"), fault("page", "blank"))
    assert [watch.after(), watch.after(5)] == ["⛔ mail: page is blank", ""]
    assert home.ok("anna-brief").count("(muted)") == 1
    lab(well("system"), well("page"))
    assert "dock" not in watch.after(120) and len(watch.telegram.texts) == 2


@pytest.mark.slow
def test_a_fix_keeps_the_watch_quiet_and_its_proof_ends_the_incident(home, watch):
    def mend(step):
        return json.loads(home.ok("anna-follow", "mend", key, step))

    watch.check("dock", EXITED)
    watch.check("wiki", fault("page", "blank"), needs=["dock"])
    watch.after()
    key = watch.picture()["incidents"][0]["key"]
    assert mend("look")["verdict"] == "failing"
    watch.check("dock", then="exit 1")
    assert mend("look")["verdict"] == "unknown"
    watch.check("dock", well("docker:traefik"))
    watch.check("wiki", well("page"), needs=["dock"])
    assert watch.after() == "" and mend("look") == {"verdict": "well", "text": "docker:traefik is well"}
    assert len(mend("cured")["ended"]) == 2 and "⛔" not in home.ok("anna-status")
    assert watch.after() == "" and mend("look")["verdict"] == "over"


# After a silence


def live_through_an_outage(home, watch, until):
    """The router is down for 90 minutes, and Telegram with it. Gives what Telegram then gets."""
    watch.check("router", well("(host)"))
    watch.check("nas", well("tank"), well("smbd"))
    watch.after()
    watch.telegram.outage = "drop"
    for minutes, router, nas in (
        (1, silent("router"), [well("tank")]),
        (2, silent("router"), [well("tank")]),
        (30, silent("router"), [fault("smbd", "failed")]),
        (30, silent("router"), until),
        (28, well("(host)"), until),
    ):
        watch.check("router", router)
        watch.check("nas", *nas)
        if router == well("(host)"):
            watch.telegram.outage = None
            home.ok("anna-notify", "--flush")  # the clock's tick may come first
        watch.after(minutes)
    watch.after(15)
    home.ok("anna-notify", "--flush")
    return watch.telegram.sent


@pytest.mark.slow
def test_after_a_silence_one_summary_says_what_is_open_and_what_is_over(home, watch):
    [message] = live_through_an_outage(home, watch, [fault("tank", "DEGRADED")])
    assert message["text"].splitlines() == [
        "⛔ nas: tank is DEGRADED",
        "It began 28 min ago.",
        "",
        "I could not reach you from Thu 10:14 until now. These faults are over:",
        "- Thu 10:12 to 11:42: router does not answer",
        "- Thu 10:44 to 11:14: nas: smbd is failed",
    ]
    assert message["disable_notification"] is False and "1 fault" in watch.press("Ack")["text"]


@pytest.mark.slow
def test_a_summary_of_what_is_over_is_silent_and_another_destination_hears_all_as_it_happens(home, watch):
    with Ntfy(home) as ntfy:
        home.configure(notify={"ntfy_url": ntfy.address})
        message = live_through_an_outage(home, watch, [well("tank")])[0]
        heard = [text for text in ntfy.texts if "outbox" not in text]
    assert "router does not answer" in message["text"] and message["disable_notification"] is True
    assert not any("could not reach" in text for text in heard)
    assert sum("router does not answer" in text for text in heard) == 2
