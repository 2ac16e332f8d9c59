"""The machine check: through a real sshd on a real filesystem, and on its tools' documented output."""

import json
import runpy
import shlex
import subprocess
from datetime import datetime, timedelta

import pytest

from support.checks import disk_at, json_lines
from support.disk import SmallDisk
from support.home import ROOT, need
from support.sshd import HOST, Sshd

MACHINE = ROOT / "lib/checks/machine"


@pytest.fixture
def home(home):
    # The probe also looks in /usr/sbin, and no test may ask this machine's own disks.
    for program in "smartctl", "zpool":
        home.executable(home.programs / program, "")
    home.executable(home.programs / "dpkg-query", "echo samba 4.17.1 installed")
    home.executable(home.programs / "sudo", 'shift; exec "$@"')
    return home


@pytest.fixture
def link(home):
    link = Sshd(home, home, remote=False)
    link.start()
    yield link
    link.stop()


def look(home, *args, **options):
    """The findings by their ids."""
    printed = home.ok(MACHINE, *args, env={"ANNA_SECTION": "nas"}, **options)
    return {found.get("id"): found for found in json_lines(printed)}


def prints(home, program, text):
    home.executable(home.programs / program, f"printf '%s\\n' {shlex.quote(text)}")


@pytest.mark.parametrize("shell", ["dash", "busybox"])
def test_a_real_filesystem_fills_goes_read_only_and_goes_away(home, link, shell):
    place = home.base / "my data"
    path = home.env["PATH"]
    if shell == "busybox":
        (home.base / "applets").mkdir()
        home.ok(need("busybox"), "--install", "-s", home.base / "applets")
        path = f"{home.programs}:{home.base / 'applets'}"
    program = [need("dash")] if shell == "dash" else [need("busybox"), "sh"]

    def mount():
        found = look(home, "--ssh", HOST)[str(place)]
        return f"{found['mark']} {found['text']}".replace(f"{place} on {HOST}", "it")

    with SmallDisk(place, "size=1m,nr_inodes=100") as disk:
        home.executable(home.programs / "sh", f'PATH={path} exec {shlex.join([*disk.enter, *program])} "$@"')
        seen = look(home, "--ssh", HOST)
        assert {"system", "memory", "load"} <= set(seen) and None not in seen
        assert {found["host"] for found in seen.values()} == {HOST}
        assert mount() == "OK it is 0% full"
        disk.fill()
        assert mount() == "⛔ it is 100% full"
        assert str(place) not in look(home, "--ssh", HOST, "--ignore", f"{home.base}/*")
        disk.empty()
        disk.use_up_inodes()
        assert mount() == "⛔ it is 0% full, but has used 100% of its inodes"
        disk.remount("ro")
        assert mount() == "⛔ it has gone read-only"
        disk.unmount()
        assert mount() == "⛔ mount it is gone"
    assert (link.folder / "log").read_text().count("Accepted publickey") == 7  # one connection a look


@pytest.mark.slow
def test_a_unit_breaks_after_a_package_changes_and_one_alert_explains_it(home, telegram, link):
    disk_at(home, 41)
    prints(home, "systemctl", "")
    home.now = datetime(2026, 11, 5, 10)
    ignored = ["memory", "load", "temperature", "updates", "disks"]
    assert "answers, with the kernel" in home.ok(
        "anna", "add-check", "machine", "nas", "--ssh", HOST, "--ignore", *ignored
    )
    home.ok("anna-watch")
    prints(home, "dpkg-query", "samba 4.18.0 installed")
    units = "case $1 in list-units) echo 'smbd.service loaded failed failed Samba SMB Daemon' ;; esac"
    home.executable(home.programs / "systemctl", units)
    log = [
        "Starting smbd.service...",
        "Unknown parameter: write cache",
        "smbd.service: Failed with result 'x'.",
    ]
    prints(home, "journalctl", "\n".join(log))
    home.now += timedelta(minutes=15)
    home.ok("anna-watch")
    assert telegram.texts == [
        f"⛔ smbd.service on {HOST} has failed\n> Unknown parameter: write cache\n"
        f"Changed on {HOST} in the past day:\n- Thu 10:15 package samba 4.17.1 → 4.18.0"
    ]
    assert "package samba 4.17.1 → 4.18.0" in home.ok("anna-history", "changes")

    link.stop()
    for _ in range(6):
        home.now += timedelta(minutes=15)
        home.ok("anna-watch")
    (down,) = telegram.texts[1:]
    assert down.startswith(f"⛔ I cannot see nas on {HOST}") and "Connection refused" in down


def test_when_added_it_says_what_it_cannot_see_and_how_to_allow_that(home):
    home.executable(home.programs / "smartctl", "echo 'sudo: a password is required' >&2; exit 1")
    home.executable(home.programs / "docker", "echo 'permission denied while trying to connect' >&2; exit 1")
    said = home.ok("anna-add-check", "machine", "here")
    assert "NOPASSWD: /usr/sbin/smartctl" in said and "add that user to the group docker" in said
    assert not {"smart", "docker"} & set(look(home))


def test_a_pool_that_was_there_and_a_guest_that_ran_are_missed(home):
    status = "  pool: tank\nconfig:\n\ttank ONLINE 0 0 0\nerrors: No known data errors"
    home.executable(
        home.programs / "zpool", f"[ $1 = list ] && printf 'tank\\tONLINE\\t41%%\\n' || echo '{status}'"
    )
    guests = (
        "      VMID NAME       STATUS     MEM(MB)    BOOTDISK(GB) PID\n       101 web   {}    2048  32.00 0"
    )
    prints(home, "qm", guests.format("running"))
    prints(home, "pct", "VMID       Status     Lock         Name\n200        stopped                 spare")
    first = look(home)
    assert (first["tank"]["metrics"], first["guest:(all)"]["text"]) == (
        {"used_percent": 41},
        "1 of 2 guest(s) running",
    )
    prints(home, "zpool", "")
    prints(home, "qm", guests.format("stopped"))
    second = look(home)
    assert (second["tank"]["mark"], second["tank"]["text"]) == ("⛔", "pool tank is not imported")
    assert second["guest:101"]["text"] == "guest 101 (web) is stopped" and "guest:200" not in second
    assert not {"tank", "guest:101"} & set(look(home, "--ignore", "tank", "101"))


def test_a_container_that_fails_has_its_log_and_its_new_image(home):
    def docker(status, digest):
        image = f"/web nginx:1 sha256:{digest * 64}"
        answers = f"ps) echo 'web {status}' ;; inspect) echo {image} ;; logs) echo no config ;;"
        home.executable(home.programs / "docker", f"case $1 in {answers} esac")

    docker("Up 3 hours", "a")
    assert look(home)["docker:(docker)"]["mark"] == "OK"
    docker("Exited (1) 2 minutes ago", "b")
    seen = look(home)
    assert (seen["docker:web"]["mark"], seen["docker:web"]["detail"].strip()) == ("⛔", "no config")
    assert seen["system"]["changes"][0]["text"] == f"container web nginx:1@{'a' * 12} → nginx:1@{'b' * 12}"


# The probe's own answers, for what no test can make a real kernel say.


def probed(fp, monkeypatch, tmp_path, files, **parts):
    """The findings of each aspect, with the far end answering from pytest-subprocess."""
    monkeypatch.setenv("HOME", str(tmp_path))
    check = runpy.run_path(str(MACHINE))
    parts["system"] = "".join(
        f"{name}:{line}\n" for name, text in files.items() for line in text.splitlines()
    )

    def run_on(host, words, seconds, script):
        mark = words[3]
        printed = "".join(
            f"{mark} {name}\n{text}\n{mark} 0\n" for name, text in (parts | {"end": ""}).items()
        )
        fp.register(["ssh", host, *words], stdout=printed)
        return subprocess.run(["ssh", host, *words], capture_output=True, text=True)

    monkeypatch.setattr(check["cfg"], "run_on", run_on)

    def look_with(noted):
        machine = check["Machine"]("nas", noted)
        aspects = "system", "memory", "load", "temperature", "updates"
        return {found.id: found for name in aspects for found in check[name](machine)}

    return look_with


CALM = {
    "/proc/meminfo": "MemTotal: 1000 kB\nMemAvailable: 600 kB",
    "/proc/vmstat": "oom_kill 0",
    "/proc/loadavg": "0.1 0.1 0.1 1/100 42",
    "/proc/stat": "cpu 1\ncpu0 1\ncpu1 1",
    "/proc/uptime": "300.0 500.0",
    "/proc/sys/kernel/osrelease": "6.1.0",
    "/proc/sys/kernel/random/boot_id": "one",
}
SENSOR = "/sys/class/hwmon/hwmon0/temp1"


@pytest.mark.parametrize(
    ("files", "parts", "name", "line"),
    [
        ({}, {}, "memory", "OK memory on nas is 40% used"),
        (
            {"/proc/meminfo": "MemTotal: 1000 kB\nMemAvailable: 10 kB"},
            {},
            "memory",
            "⛔ memory on nas is 99% used",
        ),
        ({"/proc/spl/kstat/zfs/arcstats": "size 4 307200"}, {}, "memory", "OK memory on nas is 10% used"),
        ({"/proc/vmstat": "oom_kill 2"}, {}, "oom", "⛔ 2 process(es) on nas were killed for want of memory"),
        ({"/proc/loadavg": "9 8 7 1/100 42"}, {}, "load", "⚠ load on nas is 7, with 2 CPU(s)"),
        ({}, {"temperature": f"{SENSOR}_input:45000"}, "temperature", "OK the temperature on nas is 45 °C"),
        (
            {},
            {"temperature": f"{SENSOR}_input:91000\n{SENSOR}_crit:90000"},
            "temperature",
            "⛔ the temperature on nas is 91 °C",
        ),
        ({}, {"reboot": "yes"}, "reboot", "⚠ a reboot on nas is pending"),
        (
            {},
            {"updates": "Inst curl [1] (2 Debian)\nConf curl (2)"},
            "updates",
            "⚠ 1 update(s) on nas are waiting",
        ),
    ],
)
def test_memory_load_heat_and_updates(fp, monkeypatch, tmp_path, files, parts, name, line):
    noted = {}
    probed(fp, monkeypatch, tmp_path, CALM)(noted)
    assert probed(fp, monkeypatch, tmp_path, CALM | files, **parts)(noted)[name].line() == line


def test_a_reboot_and_a_new_kernel_are_noted(fp, monkeypatch, tmp_path):
    noted, newer = {}, {"/proc/sys/kernel/osrelease": "6.2.0", "/proc/sys/kernel/random/boot_id": "two"}
    probed(fp, monkeypatch, tmp_path, CALM)(noted)
    changes = probed(fp, monkeypatch, tmp_path, CALM | newer)(noted)["system"].changes
    assert [change["text"] for change in changes] == ["rebooted", "kernel 6.1.0 → 6.2.0"]


# md, btrfs and SMART, in the formats of the kernel's documents and of smartctl --json.


def judged(home, mdstat="", btrfs=None, smart=None):
    reports = {"/dev/sda": json.dumps(smart)} if smart else {}
    seen = {"where": "", "mdstat": mdstat, "btrfs": btrfs or {}, "smart": reports}
    return home.ok(ROOT / "lib/machine/disks", stdin=json.dumps(seen)).splitlines()


@pytest.mark.parametrize(
    ("array", "line"),
    [
        ("active raid1 sdb1[1] sda1[0]\n      100 blocks [2/2] [UU]", "OK array md0 is whole [UU]"),
        ("active raid1 sda1[0]\n      100 blocks [2/1] [U_]", "⛔ array md0 is degraded [U_]"),
        (
            "active raid1 sdc1[2](F) sdb1[1] sda1[0]\n      1 blocks [2/2] [UU]",
            "⛔ array md0 has failed member(s): sdc1",
        ),
        (
            "active raid1 sdb1[1] sda1[0]\n      1 blocks [UU]\n      [=>..]  resync = 9.1%",
            "⚠ array md0 is in a resync",
        ),
        (
            "active raid1 sdb1[1] sda1[0]\n      1 blocks [UU]\n      [=>..]  check = 9.1%",
            "OK array md0 is whole [UU]",
        ),
        ("inactive sda1[0](S)\n      100 blocks", "⛔ array md0 is inactive"),
    ],
)
def test_md(home, array, line):
    assert judged(home, f"Personalities : [raid1]\nmd0 : {array}\n\nunused devices: <none>\n") == [line]


@pytest.mark.parametrize(
    ("missing", "errors", "line"),
    [
        (0, 0, "OK btrfs data counts no errors"),
        (0, 4, "⛔ btrfs data counts 4 error(s)"),
        (1, 0, "⛔ btrfs data is missing 1 device(s)"),
    ],
)
def test_btrfs(home, missing, errors, line):
    files = {
        "label": "data",
        "devinfo/1/missing": str(missing),
        "devinfo/1/error_stats": f"read_errs {errors}",
    }
    assert judged(home, btrfs={f"1f2e/{name}": text for name, text in files.items()}) == [line]


PASSED = {"smart_status": {"passed": True}}
ASLEEP = {"smartctl": {"exit_status": 2, "messages": [{"string": "Device is in STANDBY mode, exit(2)"}]}}


@pytest.mark.parametrize(
    ("report", "line"),
    [
        ({}, "OK disk /dev/sda passes SMART"),
        ({"smart_status": {"passed": False}}, "⛔ disk /dev/sda is failing, by its own account"),
        ({"smartctl": {"exit_status": 128}}, "⛔ disk /dev/sda has failed a self-test"),
        (
            {"ata_smart_attributes": {"table": [{"id": 197, "raw": {"value": 8}}]}},
            "⚠ disk /dev/sda has 8 pending sectors",
        ),
        (
            {"nvme_smart_health_information_log": {"critical_warning": 4}},
            "⛔ disk /dev/sda gives a critical warning",
        ),
        (
            {"nvme_smart_health_information_log": {"percentage_used": 93}},
            "⚠ disk /dev/sda has used 93% of its life",
        ),
        ({"temperature": {"current": 63}}, "⚠ disk /dev/sda is at 63 °C"),
    ],
)
def test_smart_and_a_disk_that_then_sleeps(home, report, line):
    assert judged(home, smart=PASSED | report) == [line]
    assert judged(home, smart=ASLEEP) == ([] if line.startswith("OK") else [line])


def test_smartctl_is_told_to_leave_a_sleeping_disk_alone(home):
    answers = f"--scan) echo '/dev/sda -d scsi # x' ;; *'-n standby'*) echo '{json.dumps(PASSED)}' ;;"
    home.executable(home.programs / "smartctl", f'case "$*" in {answers} esac')
    assert look(home)["smart:/dev/sda"]["text"] == "disk /dev/sda passes SMART"
