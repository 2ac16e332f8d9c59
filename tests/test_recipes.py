"""The manual's scripts for smartd, ZED and Alertmanager, as they are printed."""

import re

import pytest

from support.checks import json_lines, section
from support.home import ROOT, script
from support.server import Server


def recipe(words):
    blocks = re.findall(r"^```\w+\n(#!.*?)^```$", (ROOT / "docs/recipes.md").read_text(), re.M | re.S)
    (text,) = [block for block in blocks if words in block]
    return text


@pytest.fixture
def home(home):
    """ssh joins its words for the forced command, as the real one does."""
    serve = f'shift; SSH_ORIGINAL_COMMAND="$*" exec {script("anna-alert")} serve'
    home.executable(home.programs / "ssh", serve)
    home.executable(home.programs / "hostname", 'echo "${MACHINE:-nas}"')
    return home


def test_zed_raises_for_each_machine_and_clears_when_the_disk_is_back(home):
    zedlet = home.write("zedlet", recipe("ZEVENT"), 0o700)
    for machine, state in ("pve1", "FAULTED"), ("pve2", "REMOVED"), ("pve1", "ONLINE"), ("pve3", "ONLINE"):
        event = {"ZEVENT_POOL": "rpool", "ZEVENT_VDEV_PATH": "/dev/sdb1", "ZEVENT_VDEV_STATE_STR": state}
        home.ok(zedlet, env=event | {"MACHINE": machine})
    assert home.ok("anna-alert", "list") == "⛔ zed:pve2:rpool:sdb1: the disk is REMOVED\n"


@pytest.mark.parametrize(
    "device",
    [
        "/dev/disk/by-id/ata-WDC_WD120EFBX-68B0EN0_5QG4ZJ8F",
        "/dev/disk/by-id/nvme-nvme.1c5c-464e3038543030333631303930344c3158-534b2068796e697820424337313100-00000001",
        "/dev/disk/by-path/pci-0000:00:17.0-ata-3",
    ],
)
def test_smartd_raises_for_a_long_name_and_prints_nothing(home, device):
    mailer = home.write("mailer", recipe("SMARTD"), 0o700)
    message = f"Device: {device} [SAT], 8 Currently unreadable (pending) sectors"
    assert home.ok(mailer, env={"SMARTD_DEVICE": device, "SMARTD_MESSAGE": message}) == ""
    (raised,) = json_lines(home.ok("anna-alert", "list", "--json"))
    assert raised["mark"] == "⛔" and raised["text"].endswith("(pending) sectors")


class Alertmanager(Server):
    def answer(self, *_):
        firing = [{"alertname": "Watchdog"}, {"alertname": "NodeDown", "instance": "pve2:9100"}]
        return 200, [{"fingerprint": f"{number:016x}", "labels": one} for number, one in enumerate(firing)]


def test_alertmanager_names_the_instance_and_passes_over_the_watchdog(home):
    with Alertmanager() as server:
        check = recipe("fingerprint").replace("http://alertmanager.lan:9093", server.url)
        home.write(home.record / "checks/alerts", check, 0o700)
        assert section(home, "alerts") == ["OK Alertmanager answers", "⛔ NodeDown on pve2:9100"]
    assert [line[0] for line in section(home, "alerts")] == ["⚠"]
