"""anna-add-check."""

import shutil

from support.checks import json_lines, section, write_check
from support.home import ROOT
from support.ntfy import free_port

KINDS = ["backup-age", "cert", "containers", "dns", "host", "machine", "units", "ups", "url", "zfs"]


def test_the_list_and_each_kinds_usage(home):
    assert [line.split()[0] for line in home.ok("anna-add-check").splitlines()[::2]] == KINDS
    assert "usage: anna-add-check url NAME URL" in home.ok("anna-add-check", "url")


def test_an_added_check_is_committed_keeps_its_text_and_outlives_the_copy_that_added_it(home):
    for folder in "bin", "lib":
        shutil.copytree(ROOT / folder, home.base / "old" / folder)
    dump = home.write("it's $(touch ran) `x` -a", "data")
    add = [home.base / "old/bin/anna-add-check", "backup-age", "dump", dump, "--hours", "2"]
    assert home.ok(*add) == home.ok(*add)
    shutil.rmtree(home.base / "old")
    assert section(home, "dump") == [f"OK the backup at {dump} is 0 h old"]
    assert home.git("log", "--format=%s", "--name-only").split("\n\n") == [
        "Add the check dump",
        "checks/dump\n",
    ]
    assert not (home.record / "ran").exists()


def test_a_refusal_adds_nothing(home):
    mine = home.executable(home.record / "checks/mine", "echo OK")
    for args, why in [
        (["smart", "disks"], "there are: backup-age"),
        (["backup-age", "disk", "/x"], "cannot be the NAME"),
        (["backup-age", "../up", "/x"], "cannot be the NAME"),
        (["backup-age", "mine", "/x"], "exists already"),
        (["backup-age", "a", "relative"], "starts with /"),
        (["units", "x", "--ssh", "a", "--ssh", "b"], "one --ssh"),
        (["backup-age", "a", "/x", "--needs", "mien"], "no such check"),
        (["backup-age", "a", "/x", "--needs", "a"], "circle: a needs a"),
        (["backup-age", "a", "/x", "--every", "5s"], "SPAN"),
        (["host", "a"], "see anna-add-check host"),
        (["host", "a", "127.0.0.1:22"], "then a space and a port"),
        (["cert", "a", "127.0.0.1", "70000"], "65535"),
        (["url", "a", "file:///etc/hostname"], "http://"),
        (["url", "a", "http://127.0.0.1:1/?token=" + "gh" + "p_" + "Zx81" * 9], "secret"),
    ]:
        assert why in home.refused("anna-add-check", *args)
    assert "headless" in home.refused("anna-add-check", "backup-age", "a", "/x", env={"ANNA_HEADLESS": "1"})
    assert list(mine.parent.iterdir()) == [mine]


def test_needs_and_every_go_into_the_head_and_a_circle_is_refused(home):
    write_check(home, "router", "OK fine")
    home.executable(home.record / "checks/proxy", "# needs: late\necho OK")
    home.ok(
        "anna-add-check", "backup-age", "dump", "--needs", "router", "/x", "--needs=proxy", "--every", "2h"
    )
    dump = next(check for check in json_lines(home.ok("anna-checks", "--plan")) if check["name"] == "dump")
    assert (dump["args"], dump["needs"], dump["every"]) == (["/x"], ["router", "proxy"], 7200)
    refusal = home.refused("anna-add-check", "backup-age", "late", "/x", "--needs", "dump")
    assert "late needs dump needs proxy needs late" in refusal


def test_what_does_not_answer_is_added_with_the_way_to_undo_it(home):
    assert "`anna lab remove typo`" in home.ok("anna-add-check", "host", "typo", "127.0.0.1", free_port())
    assert "`anna lab edit typo`" in home.refused("anna-add-check", "host", "typo", "127.0.0.1", "22")
