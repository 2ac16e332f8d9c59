"""The ups check, against real NUT and on each reading that upsc can give."""

import json
import subprocess

import pytest

from support.checks import hurried
from support.home import ROOT, need, wait_for
from support.ntfy import free_port, is_listening

UPS = ROOT / "lib/checks/ups"


@pytest.mark.slow
def test_a_ups_under_real_nut(home):
    home.use("upsc")
    folder, port, user = home.base / "nut", free_port(), home.ok("id", "-un").strip()
    home.write(folder / "ups.conf", "[rack]\ndriver = dummy-ups\nport = rack.seq\npollinterval = 1\n")
    home.write(folder / "upsd.conf", f"LISTEN 127.0.0.1 {port}\n")
    home.write(folder / "upsd.users", "")
    readings = home.write(folder / "rack.seq", "ups.status: OL\nbattery.charge: 100\nbattery.runtime: 1800\n")
    env = {name: str(folder) for name in ("NUT_CONFPATH", "NUT_STATEPATH", "NUT_ALTPIDPATH")}
    name, quiet = f"rack@127.0.0.1:{port}", {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}

    def look():
        return json.loads(home.ok(UPS, name, env={"ANNA_SECTION": "power"}))

    assert look()["text"].endswith("is not being watched: Connection failure: Connection refused")
    home.start(need("dummy-ups"), "-a", "rack", "-F", "-u", user, env=env, **quiet)
    wait_for(lambda: list(folder.glob("dummy-ups-rack")))
    home.start(need("upsd"), "-F", "-u", user, env=env, **quiet)
    wait_for(lambda: is_listening(port) and look()["mark"] == "OK")
    assert look()["metrics"] == {"charge_percent": 100, "runtime_s": 1800}
    readings.write_text("ups.status: OB LB\nbattery.charge: 9\nbattery.runtime: 120\n")
    wait_for(lambda: "2 min left" in look()["text"])
    assert (look()["mark"], look()["urgent"]) == ("⛔", True)
    assert "is on battery and has a low battery, 9% charged" in look()["text"]


def check(home, *readings):
    """upsc gives these readings in turn, and then the last for ever."""
    for number, reading in enumerate(readings):
        home.write(f"readings/{number}", f"ups.status: {reading}\n")
    home.executable(home.programs / "upsc", 'set -- readings/*; cat "$1"; [ $# = 1 ] || rm "$1"')
    # The time limits pass faster too, but are still far longer than upsc takes.
    return home.ok(UPS, "rack", env=hurried(home, 2)).strip().replace(" UPS rack", "")


@pytest.mark.parametrize(
    ("mark", "statuses"),
    [
        ("OK", ["OL", "OL CHRG", "OL TRIM", "OL BOOST"]),
        ("⚠", ["OL BYPASS", "OB CAL", "OL HB"]),
        ("⛔", ["OB DISCHRG", "OL OVER", "FSD OB", "ALARM OL", "OB OFF"]),
        pytest.param("⛔", ["OL RB", "OL LB", "OFF"], marks=pytest.mark.slow),
    ],
)
def test_each_word_of_a_status(home, mark, statuses):
    for status in statuses:
        assert check(home, status).startswith(mark), status


@pytest.mark.parametrize(
    ("reading", "line"),
    [
        ("OL DISCHRG\ninput.voltage: 0.0\nbattery.charge: 40", "⛔ is on battery, 40% charged"),
        ("OL DISCHRG\nbattery.charge: 40", "⛔ is on battery, 40% charged"),
        ("OL DISCHRG\ninput.voltage: 230\nbattery.charge: 100", "OK is on mains, 100% charged"),
        (
            "OL DISCHRG\ninput.voltage: 230\nbattery.charge: 40",
            "⚠ is draining its battery while on mains, 40% charged",
        ),
        ("OL\ninput.voltage: 0.0\nbattery.charge: 100", "OK is on mains, 100% charged"),
    ],
)
def test_a_ups_that_says_it_is_on_line_and_discharging(home, reading, line):
    assert check(home, reading) == line


@pytest.mark.parametrize("blip", ["OL OFF", "OL LB RB"])
def test_a_word_that_shows_for_one_reading_is_asked_again(home, blip):
    assert check(home, blip, "OL") == "OK is on mains"
