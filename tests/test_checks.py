import os
import re

import pytest

from support.checks import disk_at, finding, hurried, json_lines, section, write_check
from support.home import wait_for

SECRET = "gh" + "p_" + "Zx81" * 9


@pytest.fixture
def home(home):
    disk_at(home, 41)
    return home


def test_named_sections_in_the_order_given(home):
    home.now = "2026-11-05 08:12:40"
    home.ok("anna-clock", "add", "today", "water the fig")
    home.ok("anna-clock", "add", "21:00", "--ping", "bins")
    home.ok("anna-clock", "add", "tomorrow", "not yet")
    heading, rest = home.ok("anna-checks", "disk", "clock").split("\n", 1)
    assert re.fullmatch(rf"# anna-checks 2026-11-05 08:12:\d\d UTC from {os.uname().nodename}", heading)
    assert rest == "\n$ disk\nOK disk: / 41%\n\n$ clock\nOK clock: 2 item(s) due\n"


def test_with_no_argument_the_built_ins_run_and_then_every_executable(home):
    for name in "zebra", "nas pool", "zebra~", ".hidden", "README.md":
        write_check(home, name, "OK fine")
    home.write(home.record / "checks/notes.txt", "not a check")
    home.write(home.record / "checks/folder/file", "")
    output = home.ok("anna-checks")
    assert re.findall(r"(?m)^\$ (.*)", output) == ["relay", "clock", "disk", "anna", "nas pool", "zebra"]
    assert "OK relay: not enabled\n" in output


@pytest.mark.parametrize(("percent", "mark"), [(84, "OK"), (85, "⚠"), (94, "⚠"), (95, "⛔")])
def test_the_disks_thresholds(home, percent, mark):
    disk_at(home, percent)
    assert section(home, "disk") == [f"{mark} disk: / {percent}%"]


def test_the_real_df_is_read_and_a_broken_one_is_unverified(home):
    home.executable(home.programs / "df", "echo 'df: no' >&2; exit 1")
    assert section(home, "disk") == ["⚠ disk: df gave no figure: df: no (unverified)"]
    (home.programs / "df").unlink()
    assert re.fullmatch(r"\S+ disk: / \d+%", section(home, "disk")[0])


@pytest.mark.parametrize(
    ("moment", "close", "opening", "inside"),
    [
        ("0029", "00:30", "04:15", "0"),
        ("0030", "00:30", "04:15", "1"),
        ("0419", "00:30", "04:15", "1"),
        ("0420", "00:30", "04:15", "0"),
        ("0100", "2300", "0600", "1"),
        ("1200", "2300", "0600", "0"),
        ("0001", "22:00", "23:58", "1"),
    ],
)
def test_the_nightly_window(home, moment, close, opening, inside):
    assert home.ok("anna-checks", "--in-night", moment, close, opening) == f"{inside}\n"


def test_wrong_arguments_are_refused_and_run_nothing(home):
    home.executable(home.record / "outside", "touch ran")
    assert "there are: relay, clock, disk, anna" in home.refused("anna-checks", "dsik")
    assert "no section" in home.refused("anna-checks", "../outside")
    assert "not a time" in home.refused("anna-checks", "--in-night", "2500", "0030", "0415")
    assert not (home.record / "ran").exists()


def test_an_overdue_ping_and_a_mangled_line_are_reported(home):
    home.ok("anna-clock", "add", "09:00", "--ping", "bins", at="2026-11-05 08:00")
    with (home.record / "clock/2026-11.md").open("a") as month:
        month.write("- [ ] tomorrowish ping feed the cat\n")
    overdue, mangled = section(home, "clock", at="2026-11-05 10:00")
    assert overdue.startswith("⛔ clock: 1 reminder should have fired")
    assert mangled.startswith("⚠ clock: ") and "2026-11.md" in mangled


def test_an_outbox_that_stays_stuck_needs_the_user(home, telegram):
    telegram.outage = 502
    home.ok("anna-notify", "hello", at="2026-11-05 08:00")
    assert section(home, "clock", at="2026-11-05 08:05")[1].startswith("⚠ clock: 1 message stuck")
    _, stuck, why = section(home, "clock", at="2026-11-05 09:00")
    assert stuck.startswith("⛔ clock: 1 message stuck")
    assert "502" in why


def test_the_relay_is_down_by_day_and_the_brain_may_sleep_at_night(home, systemd):
    home.configure(relay={"enabled": True})
    home.ok("anna-relay", "send", "restart the printer", at="2026-11-05 02:00")
    assert section(home, "relay", at="2026-11-05 02:10") == [
        "⛔ relay: anna-relay.service is not active",
        "⛔ relay: bot side offline",
        "OK relay: brain side closed for the night",
    ]
    *_, brain, waiting = section(home, "relay", at="2026-11-05 05:00:30")
    assert brain == "⛔ relay: brain side offline"
    assert waiting.startswith("⛔ relay: a hand-off has waited 180 min")


def test_a_check_with_a_built_ins_name_never_runs(home):
    write_check(home, "disk", then="touch ran")
    real, warning = section(home, "disk")
    assert real == "OK disk: / 41%"
    assert warning.startswith("⚠") and "rename it" in warning
    assert not (home.record / "ran").exists()


BROKEN = {
    "fails": ("#!/bin/sh\necho OK so far; echo 'no route' >&2; exit 3", "no route"),
    "killed": ("#!/bin/sh\necho OK so far; kill -9 $$", "exit -9"),
    "silent": ("#!/bin/sh\n", "printed nothing"),
    "stray": ("#!/bin/sh\necho 'OKAY then'; echo '$ disk'", "2 lines with none"),
    "floods": ("#!/bin/sh\nyes OK fine", "printed more than"),
    "crlf": ("#!/bin/sh\r\necho OK\r\n", "CRLF"),
    "bom": ("\ufeff#!/bin/sh\necho OK\n", "BOM"),
    "headless": ("echo OK\n", "#!/bin/sh"),
    "binary": ("#!/bin/sh\nprintf '\\377\\376\\0'", "1 line with none"),
}


def test_a_check_that_cannot_be_trusted_is_unverified_and_never_ok(home):
    causes = {name: cause for name, (_, cause) in BROKEN.items()} | {
        "link": "No such file",
        "off": "chmod +x",
    }
    for name, (script, _) in BROKEN.items():
        home.write(home.record / "checks" / name, script, 0o700)
    (home.record / "checks/link").symlink_to("gone")
    write_check(home, "off", "OK fine").chmod(0o600)
    parts = home.ok("anna-checks", *causes).split("\n$ ")[1:]
    for (name, cause), part in zip(causes.items(), parts, strict=True):
        _, line = part.splitlines()
        assert line.startswith(f"⚠ {name}: ") and line.endswith("(unverified)") and cause in line


def test_a_hanging_check_is_ended_and_keeps_the_fault_that_it_found(home):
    write_check(home, "hangs", "OK first", "⛔ second", then="sleep 999999")
    assert section(home, "hangs", env=hurried(home, 40)) == [
        "⛔ second",
        "⚠ hangs: the check failed: timed out after 60 s (unverified)",
    ]
    wait_for(lambda: not home.processes())


def test_a_child_that_holds_the_output_is_not_waited_for(home):
    write_check(home, "forks", "OK done", then="sleep 999999 &")
    assert section(home, "forks", seconds=30) == ["OK done"]
    wait_for(lambda: not home.processes())


def test_checks_run_side_by_side_and_end_with_anna_checks(home):
    for name in "ab":
        write_check(home, name, then=f"touch {name}-began; sleep 999999")
    child = home.start("anna-checks", "a", "b")
    wait_for(lambda: len(list(home.record.glob("*-began"))) == 2, 30)
    child.terminate()
    child.communicate(timeout=30)
    wait_for(lambda: not home.processes())


def test_output_is_tidied_and_redacted(home):
    printed = f"\ufeffok: one\r\n\r\n  ⚠️ two\r\n\x1b[31m⛔ three {SECRET}\x1b[0m"
    write_check(home, "untidy", printed)
    assert section(home, "untidy") == ["OK one", "⚠ two", "⛔ three [REDACTED]"]


def test_a_long_list_is_cut_with_its_faults_first(home):
    write_check(home, "long", then="seq -f 'OK line %g' 500; echo '⛔ the last'")
    lines = section(home, "long")
    assert (len(lines), lines[0], lines[-1]) == (51, "⛔ the last", "OK long: 451 lines left out")


def test_a_check_can_read_settings_of_its_own(home):
    home.configure(garden={"valve": "north"})
    write_check(home, "garden", then='echo "OK $(anna-config garden.valve)"')
    assert section(home, "garden") == ["OK north"]


def test_annas_own_faults_are_a_section(home):
    home.write(home.state / "gate-off", "")
    assert f"⛔ anna: the gate is switched off; fix: run `rm {home.state}/gate-off`" in section(home, "anna")


def test_findings_as_data(home):
    lines = (
        finding("⛔", f"tank is lost {SECRET}", id="tank", host="nas", metrics={"used_percent": 41}),
        "OK plain",
    )
    write_check(home, "nas-pool", *lines, '{"mark": "fine"}')
    lost, plain, bad = json_lines(home.ok("anna-checks", "--json", "nas-pool"))
    assert lost.items() >= {"section": "nas-pool", "id": "tank", "text": "tank is lost [REDACTED]"}.items()
    assert (plain["mark"], bool(plain["id"]), bad["unverified"]) == ("OK", True, True)
    assert section(home, "nas-pool")[:2] == ["⛔ tank is lost [REDACTED]", "OK plain"]
    assert "did you mean nas-pool?" in home.refused("anna-checks", "nas")


def test_a_users_check_keeps_running_when_a_later_built_in_has_its_name(home):
    write_check(home, "inbound", "OK my own")
    assert section(home, "inbound") == ["OK my own"]
