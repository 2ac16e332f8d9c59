"""What anna-checks gives the watch: the plan, and each look as it ends."""

import json
import sys
import threading
import time

import pytest

from support.checks import finding, json_lines, section, write_check
from support.home import wait_for
from support.server import Server
from support.sshd import HOST, Sshd


def ready_made(home, name, kind, args, head=""):
    return home.executable(home.record / "checks" / name, f'{head}exec "${{ANNA_CHECKS:?x}}/{kind}" {args}')


def plan(home):
    return {check["name"]: check for check in json_lines(home.ok("anna-checks", "--plan"))}


def test_the_plan_says_what_each_check_is_and_needs(home):
    ready_made(home, "dock", "machine", "--ssh root@dock", "# needs: ping\n")
    ready_made(home, "ping", "host", "dock")
    ready_made(home, "wiki", "url", "--text 'a\n# needs: b' https://Dock.lan:8443/x", "# every: 5min\n")
    ready_made(home, "names", "dns", "nas.lan --server dock:5353")
    ready_made(home, "pool", "zfs", "tank --ssh=dock")
    ready_made(home, "edited", "url", '"$ADDRESS"')
    home.executable(
        home.record / "checks/nix",
        "exec \"${ANNA_CHECKS:-/nix/store/a/lib/checks}/cert\" --days 9 'dock' 993",
    )
    home.write(
        home.record / "checks/my own", "\ufeff#!/bin/sh\r\n\r\n#Needs: WIKI pool\r\n# Every : 1H\r\n", 0o700
    )
    home.executable(home.record / "checks/last", "# needs: my own, disk\necho OK")
    checks = plan(home)
    assert {name: (one["kind"], one["needs"], one["every"]) for name, one in checks.items()} == {
        **dict.fromkeys(["relay", "clock", "disk", "anna"], ("built-in", [], 900)),
        "dock": ("machine", ["ping"], 900),
        "ping": ("host", [], 60),
        "wiki": ("url", ["dock"], 300),
        "names": ("dns", ["dock"], 60),
        "pool": ("zfs", ["dock"], 900),
        "edited": ("", [], 900),
        "nix": ("cert", ["dock"], 900),
        "my own": ("", ["wiki", "pool"], 3600),
        "last": ("", ["my own", "disk"], 900),
    }
    assert [name for name, check in checks.items() if check["glance"]] == ["dock"]


def test_a_wrong_head_is_a_warning_and_the_check_still_runs(home):
    home.executable(home.record / "checks/a", "# needs: b\necho ⛔ broken")
    home.executable(home.record / "checks/b", "# needs: a, nsa\n# every: often\necho ⛔ broken too")
    assert [plan(home)[name]["needs"] for name in "ab"] == [["b"], []]
    fault, circle, unknown, every = section(home, "b")
    assert fault == "⛔ broken too" and circle.endswith("b needs a needs b")
    assert unknown == "⚠ b cannot need nsa, since there is no such check" and "every often" in every


class Sites(Server):
    def __init__(self):
        super().__init__()
        self.released = threading.Event()

    def answer(self, path, *_):
        if path == "/slow":
            self.released.wait(60)
        return 200, b"Welcome"


def test_a_slow_check_or_site_holds_back_no_other_look(home):
    write_check(home, "hangs", then="sleep 999999")
    write_check(home, "pump", "⛔ the pump has stopped")
    with Sites() as sites:
        for name in "slow", "wiki":
            ready_made(home, name, "url", f"{sites.url}/{name}")
        child = home.start("anna-checks", "--looks", "--", "hangs", "slow", "pump", "wiki", "deleted")
        first = {
            look["section"]: look["findings"] for look in (json.loads(next(child.stdout)) for _ in "123")
        }
        assert {name: found[0]["mark"] for name, found in first.items()} == {
            "pump": "⛔",
            "wiki": "OK",
            "deleted": "⚠",
        }
        child.terminate()
        child.communicate(timeout=30)
        sites.released.set()
    wait_for(lambda: not home.processes())


def test_response_ms_leaves_out_the_start_of_the_check_and_the_other_sites(home):
    """The figures are compared with each other, so that a busy machine cannot fail this."""
    with Sites() as sites:
        for name in "slow", "wiki":
            ready_made(home, name, "url", f"{sites.url}/{name}")
        home.executable(home.programs / "python3", f'sleep 1; exec {sys.executable} "$@"')
        began = time.monotonic()
        child = home.start("anna-checks", "--looks", "--", "slow", "wiki")
        (quick,) = json.loads(next(child.stdout))["findings"]
        time.sleep(1)
        sites.released.set()
        (slow,) = json.loads(child.communicate()[0])["findings"]
    whole_ms = 1000 * (time.monotonic() - began)
    assert quick["metrics"]["response_ms"] < slow["metrics"]["response_ms"] < whole_ms - 2000


def test_sites_are_looked_at_from_one_process(home):
    tally = home.write("starts", "")
    home.executable(home.programs / "python3", f'echo >>{tally}\nexec {sys.executable} "$@"')
    names = [f"site{number}" for number in range(12)]
    with Sites() as sites:
        for name in names:
            ready_made(home, name, "url", f"{sites.url}/{name} --text Welcome")
        found = json_lines(home.ok("anna-checks", "--json", *names))
    assert [(one["section"], one["mark"]) for one in found] == [(name, "OK") for name in names]
    assert len(tally.read_text()) == 2


def test_a_glance_sees_a_real_sshd_come_and_go_without_a_login(home):
    ready_made(home, "nas", "machine", f"--ssh {HOST}")
    link = Sshd(home, home, remote=False)
    before = home.ok("anna-checks", "--looks", "--glance", "nas")
    link.start()
    try:
        after = home.ok("anna-checks", "--looks", "--glance", "nas")
    finally:
        link.stop()
    assert json_lines(before + after) == [{"section": "nas", "answers": answers} for answers in (False, True)]
    assert "Accepted" not in (link.folder / "log").read_text()


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"changes": [{"ts": "Mon Jan 4 07:55:01 UTC 2027", "text": "odd"}]}, "Mon Jan 4 07:55:01 UTC 2027"),
        ({"changes": [{"ts": "0001-01-01T00:00:00+14:00", "text": "odd"}]}, "0001-01-01"),
        ({"changes": [{"ts": 1799049301, "text": "odd"}]}, "needs a ts"),
        ({"metrics": {"errors": "many"}}, "must be numbers"),
        ({"urgent": "yes"}, "urgent must be like false"),
    ],
)
def test_one_bad_element_of_a_finding_costs_only_itself(home, fields, words):
    good = {"changes": [{"ts": "2026-11-05T08:00:00Z", "text": "rebooted"}], "metrics": {"load": 1}}
    mixed = {"changes": good["changes"] + fields.get("changes", [])}
    mixed["metrics"] = good["metrics"] | fields.get("metrics", {})
    write_check(home, "nas", finding("⛔", "tank is FAULTED", id="tank", **fields | mixed))
    fault, warning = json_lines(home.ok("anna-checks", "--json", "nas"))
    assert fault.items() >= ({"mark": "⛔"} | good).items()
    assert warning["mark"] == "⚠" and words in warning["text"] and "unverified" not in warning


NAMES = {
    "VM 101 is down": ["101"],
    "pump 2 has stopped": ["2"],
    "job #7 failed 3 times": ["7"],
    "disk 4: 12 bad sectors": ["4"],
    "rack 3 lost power on port 8": ["8"],
    "load 12 is too high": [],
    "found 3 errors": [],
    "errors 17 were logged": [],
    "tank is 91% full": [],
    "backup 3f9a1c2e7b failed": [],
    "queue length 40 exceeded the limit": [],
}


def test_the_figures_that_surely_name_a_thing(home):
    write_check(home, "plain", *(f"⛔ {text}" for text in NAMES))
    found = json_lines(home.ok("anna-checks", "--json", "plain"))
    assert {one["text"]: one["figures"][: one["named"]] for one in found} == NAMES


def test_a_thing_that_the_watch_expects_is_shown_as_gone(home):
    write_check(home, "nas", finding("OK", "pool tank is ONLINE", id="tank"))
    expected = {name: {"name": f"pool {name}", "host": "nas", "part": ""} for name in ("tank", "vault")}
    latest = {"ts": "2026-11-05T08:00:00Z", "findings": [], "faults": [], "expected": {"nas": expected}}
    home.write(home.state / "watch/round.json", json.dumps(latest))
    assert section(home, "nas") == ["OK pool tank is ONLINE", "⛔ pool vault on nas is gone"]


def test_a_lasting_thing_is_never_cut_from_a_long_list(home):
    line = finding("OK", "thing %g", id="%g", lasting=True).replace("%g", "&")
    write_check(home, "many", then=f"seq 600 | sed 's/.*/{line}/'")
    assert len(section(home, "many")) == 600
