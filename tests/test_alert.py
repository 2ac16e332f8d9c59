"""anna-alert: what other machines report is followed like any fault."""

from datetime import datetime, timedelta

import pytest

from support.checks import disk_at, section
from support.home import script
from support.sshd import HOST, Sshd


@pytest.fixture
def home(home):
    disk_at(home, 41)
    return home


def serve(home, command, *flags):
    return home.run("anna-alert", "serve", *flags, env={"SSH_ORIGINAL_COMMAND": command})


@pytest.mark.slow
def test_a_raised_alert_is_told_shown_muted_and_cleared(home, telegram):
    home.ok("anna-alert", "raise", "smartd", "sda has 8 pending sectors")
    home.ok("anna-alert", "raise", "zed", "--warn", "a scrub began")
    home.ok("anna-watch")
    assert "⛔ smartd: sda has 8 pending sectors" in home.ok("anna-brief").replace("inbound: ", "")
    home.ok("anna-alert", "clear", "smartd")
    home.ok("anna-watch")
    home.ok("anna-watch", "mute", "inbound", "1h")
    home.ok("anna-alert", "raise", "other", "unheard")
    home.ok("anna-watch")
    raised, cleared = telegram.texts
    assert (raised, cleared[:9]) == ("⛔ inbound: smartd: sda has 8 pending sectors", "✅ Cleared")


def test_a_heartbeat_that_stops_or_fails_is_a_fault(home):
    home.now = datetime(2026, 11, 5, 3)
    assert home.ok("anna-alert", "beat", "nightly-dump", "--within", "26h") == ""
    home.now += timedelta(hours=25)
    assert section(home, "inbound") == ["OK nightly-dump last ran on Thu 2026-11-05 03:00"]
    home.now += timedelta(hours=2)
    assert section(home, "inbound")[0].startswith("⛔ nightly-dump has not run since Thu 2026-11-05 03:00")
    home.ok("anna-alert", "beat", "nightly-dump", "--fail")
    assert section(home, "inbound") == ["⛔ nightly-dump failed on Fri 2026-11-06 06:00"]
    home.ok("anna-alert", "clear", "nightly-dump")
    assert home.ok("anna-alert", "list") == ""


def test_a_real_forced_command_allows_three_verbs_and_no_shell(home):
    link = Sshd(home, home)
    key = link.folder / "user.pub"
    key.write_text(f'restrict,command="{script("anna-alert")} serve" {key.read_text()}')
    link.start()
    try:
        home.ok("ssh", HOST, "anna-alert raise nas --urgent it's full; touch ran $(touch ran)")
        home.ok("ssh", HOST, "anna-alert beat dump --within 2h")
        for command in "anna-alert list", "anna-alert serve", "anna-notify hello", "touch ran", "":
            assert home.run("ssh", "-T", HOST, command).returncode == 2
    finally:
        link.stop()
    listed = home.ok("anna-alert", "list", "--json")
    assert "it's full; touch ran $(touch ran)" in listed and "beat:dump" in listed
    assert '"urgent": true' not in listed
    assert list(home.base.rglob("ran")) == []


def test_only_a_key_that_may_wake_the_user_does(home):
    assert serve(home, "anna-alert raise ups --urgent on battery", "--urgent").returncode == 0
    assert '"urgent": true' in home.ok("anna-alert", "list", "--json")


def test_a_round_starts_at_once_when_an_alert_becomes_urgent(home):
    asked = home.write("asked", "")
    home.executable(home.programs / "systemctl", f'echo "$*" >>{asked}')
    for level in "--warn", "--urgent", "--urgent":
        home.ok("anna-alert", "raise", "ups", level, "on battery")
    assert asked.read_text() == "--user start --no-block anna-watch.service\n"


def test_the_limits_refuse_in_one_line_and_the_user_hears_of_it(home):
    home.env |= home.clock_env("2026-11-05 03:00") | {
        "FAKETIME": "2026-11-05 03:00:00",
        "DONT_FAKE_MONOTONIC": "1",
    }
    assert "4000" in serve(home, f"anna-alert raise big {'x' * 5000}").stderr
    assert "NAME" in home.refused("anna-alert", "raise", "two words", "text")
    assert "SPAN" in home.refused("anna-alert", "beat", "dump", "--within", "soon")
    assert "headless" in home.refused("anna-alert", "clear", "dump", env={"ANNA_HEADLESS": "1"})
    statuses = [serve(home, "anna-alert raise chatty again").returncode for _ in range(21)]
    assert statuses == [0] * 20 + [1] and serve(home, "anna-alert raise other once").returncode == 0
    assert "alerts may be missing" in home.ok("anna-alert", "list")
