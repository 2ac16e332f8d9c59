"""The machine check on a stand-in machine: the look as a whole, its mounts, and its memory, load and heat."""

import random
import shlex
from datetime import datetime, timedelta

import pytest

from support.home import ROOT, need
from support.machine import HANG, StandIn, complains, says
from support.sshd import HOST, Sshd

START = datetime(2026, 11, 5, 10)


@pytest.fixture
def box(home):
    return StandIn(home)


# The look as a whole


@pytest.mark.parametrize("shell", ["dash", "busybox", "dash with no timeout"])
def test_a_healthy_machine(box, shell):
    if shell == "busybox":
        box.link("/base/sh", need("busybox"))
        box.link("/base/timeout", need("busybox"))
    elif shell != "dash":
        box.remove("/base/timeout")
    seen = box.look()
    assert [f"{found['mark']} {found['text']}" for found in seen] == [
        "OK nas answers, with the kernel 6.1.0",
        "OK / on nas is 41% full",
        "OK memory on nas is 40% used",
        "OK load on nas is 0.1, with 2 CPUs",
    ]
    assert {found["host"] for found in seen} == {"nas"}


def test_one_connection_through_a_real_sshd_and_none_when_it_is_down(home, box):
    box.serve()
    link = Sshd(home, home, remote=False)
    link.start()
    try:
        assert f"OK / on {HOST} is 41% full" in home.ok(ROOT / "lib/checks/machine", "--ssh", HOST)
    finally:
        link.stop()
    assert (link.folder / "log").read_text().count("Accepted publickey") == 1
    assert home.ok(ROOT / "lib/checks/machine", "--ssh", HOST) == (
        f"⛔ {HOST} does not answer: it refused the connection\n"
    )


@pytest.mark.parametrize(
    ("kind", "complaint", "why"),
    [
        (["machine"], "ssh: connect to host nas port 22: No route to host", "there is no route to it"),
        (["zfs"], "ssh: connect to host nas port 22: Connection timed out", "the connection timed out"),
        (
            ["units"],
            "ssh: Could not resolve hostname nas: Name or service not known",
            "its name does not resolve",
        ),
        (["containers"], "Connection closed by 192.0.2.1 port 22", "it closed the connection"),
        (
            ["ups", "rack"],
            "ssh: connect to host nas port 22: Connection refused",
            "it refused the connection",
        ),
        (
            ["backup-age", "/x"],
            "ssh: connect to host nas port 22: Network is unreachable",
            "there is no route to it",
        ),
    ],
)
def test_a_host_that_is_off_is_a_fault_of_its_own(box, kind, complaint, why):
    box.switch_off(complaint)
    text = f"nas does not answer: {why}"
    assert box.look(*kind[1:], kind=kind[0]) == [
        {"mark": "⛔", "text": text, "id": "(host)", "host": "nas", "state": "unreachable"}
    ]


def test_a_refused_key_is_unverified_whatever_the_banner_says(box):
    box.switch_off("Idle sessions are timed out\nsam@nas: Permission denied (publickey).")
    (found,) = box.look()
    assert found["unverified"] and found["text"].endswith("Permission denied (publickey).")


def test_a_banner_and_a_talkative_login_script_change_nothing(box):
    quiet = box.look()
    box.switch_on("echo 'Access is denied to strangers' >&2; printf 'Welcome\\n/dev/x 1 1 0 100%% /x'")
    assert box.look() == quiet


def test_what_cannot_be_seen_is_said_when_added_and_stays_a_note(home, box):
    box.log_in_as_a_user()
    box.program("/usr/local/sbin/smartctl", "")
    box.program("docker", complains("permission denied while trying to connect to the Docker daemon socket"))
    said = home.ok("anna-add-check", "machine", "nas", "--ssh", "nas")
    assert "NOPASSWD: /usr/local/sbin/smartctl" in said and "add that user to the group docker" in said
    seen = box.look(env={"ANNA_UNATTENDED": "1"})
    assert seen.troubles() == [
        "⚠ cannot see SMART on nas: smartctl needs sudo",
        "⚠ cannot see docker's containers on nas: permission denied",
    ]
    assert not any(found.get("unverified") for found in seen)
    assert len(box.calls("sudo")) == 1  # each refusal is logged there, so the watch waits an hour


@pytest.mark.parametrize("body", [HANG, complains("permission denied"), None])
def test_a_part_that_is_no_longer_seen_is_unverified_and_costs_only_itself(box, body):
    box.answers("docker", ps=says("web Up 3 hours"))
    assert box.look().troubles() == []
    if body:
        box.program("docker", body)
    else:
        box.remove("/programs/docker")
    seen = box.look()
    assert (seen.one("docker")["unverified"], seen.one("docker")["hides"]) == (True, ["docker"])
    assert len(seen.troubles()) == 1 and seen.of("/")


@pytest.mark.slow
def test_commands_that_really_hang_on_a_machine_with_no_timeout(box):
    box.remove("/base/timeout")
    box.mount("/mnt/nfs", 10, "nfs4", "server:/data")
    box.mount("/srv", 100)
    box.path("/programs/df").rename(box.path("/programs/true-df"))
    past_killing = "trap '' TERM; exec sleep 70"
    box.program("df", f'case $2 in "" | /mnt/nfs) {past_killing} ;; esac; exec true-df "$@"')
    box.answers("zpool", list=says("tank\tDEGRADED\t10%"), status="exec sleep 70")
    box.answers("docker", ps=says("web Exited (1) 2 hours ago"))
    assert [line for line in box.look().troubles() if line.startswith("⛔")] == [
        "⛔ /srv on nas is 100% full",
        "⛔ /mnt/nfs on nas does not answer",
        "⛔ pool tank on nas is DEGRADED",
        "⛔ container web on nas has exited, with status 1",
    ]


def test_garbled_answers_cost_only_their_own_part(box):
    """Each round cuts, drops and swaps pieces of real answers. The mounts must still be judged."""
    chance = random.Random(25)
    texts = {
        "zpool": "tank\tONLINE\t41%\n  pool: tank\n  scan: scrub repaired 0B in 1 with 0 errors on Sun Nov  8"
        " 00:34:02 2026\nconfig:\n\tsda ONLINE 0 1.2K 0\nerrors: 4 data errors",
        "docker": "web Up 3 hours (healthy)\njob Exited (1) 2 days ago",
        "systemctl": "a.service loaded failed failed A\nNRestarts=4\nId=a.service",
        "smartctl": '/dev/sda -d sat\n{"smart_status": {"passed": true}, "temperature": {"current": 40}}',
        "qm": " 101 web running 2048 32.00 77",
    }

    def garble(text):
        words = text.split(" ")
        return " ".join(chance.choice([word] * 5 + ["", word[:2], chance.choice(words)]) for word in words)

    for _ in range(6):
        for program, text in texts.items():
            box.prints(program, garble(text))
        box.write("/proc/mdstat", garble("md0 : active raid1 sda1[0](F)\n      100 blocks [2/1] [U_]"))
        box.write("/proc/loadavg", garble("0.1 0.1 0.1 1/100 42"))
        assert box.look().lines("/") == ["OK / on nas is 41% full"]


# Mounts


def test_a_mount_fills_runs_out_of_inodes_and_goes_read_only(box):
    def after(percent, **facts):
        box.mount("/my data", percent, source="/dev/sdb1", **facts)
        return [(one["mark"], one.get("state"), one["text"][16:]) for one in box.look().of("/my data")]

    assert after(84) == [("OK", None, "is 84% full")]
    assert after(85) == [("⚠", "full", "is 85% full")]
    assert after(96, inodes=100) == [
        ("⛔", "full", "is 96% full"),
        ("⛔", "out of inodes", "is 96% full, but has used 100% of its inodes"),
    ]
    assert after(10, options="ro") == [("⛔", "read-only", "has gone read-only")]


@pytest.mark.parametrize("source", ["/dev/sdb1", "/dev/mapper/vg-data", "/dev/root"])
def test_ext4_that_has_stopped_after_an_error_but_says_rw(box, source):
    box.mount("/data", 40, source=source)
    device = {"/dev/sdb1": "sdb1", "/dev/mapper/vg-data": "dm-3", "/dev/root": "mmcblk0p2"}[source]
    box.write("/sys/block/dm-3/dm/name", "vg-data")
    if source == "/dev/root":
        box.write("/proc/partitions", "major minor  #blocks  name\n 179        2   30000 mmcblk0p2")
        box.write("/proc/self/mountinfo", "22 1 179:2 / /data rw - ext4 /dev/root rw")
    box.write(f"/sys/fs/ext4/{device}/errors_count", "2")
    assert box.look().troubles() == [
        "⛔ /data on nas has had 2 filesystem errors, and may have stopped taking writes"
    ]


def test_a_hung_mount_a_stale_one_and_a_full_one_are_each_named(box):
    box.mount("/mnt/hung 1", 10, "nfs4", "server:/a")
    box.mount("/mnt/stale", None, "nfs4", "server:/b")
    box.mount("/srv/100% full", 100)
    box.mount("/mnt/auto", None, "autofs", "systemd-1")
    box.write("/answers/df-errors", "df: /mnt/stale: Stale file handle")
    stale = "⛔ /mnt/stale on nas cannot be read: stale file handle"
    assert box.look().troubles() == [stale, "⛔ /srv/100% full on nas is 100% full"]
    box.write("/answers/hung", "/mnt/hung 1")
    assert sorted(box.look().troubles()) == [
        "⛔ /mnt/hung 1 on nas does not answer",
        stale,
        "⛔ /srv/100% full on nas is 100% full",
    ]
    assert "-P /mnt/auto" not in box.calls("df")  # that would mount it


def test_plumbing_is_left_out_and_what_is_plugged_in_is_watched_but_not_expected(box):
    plumbing = ["/run/user/1000", "/snap/core/1", "/var/lib/docker/overlay2/x", "/mnt/ext", "/mnt/user0"]
    for place in plumbing:
        box.mount(place, 100)
    box.mount("/rom", 100, "squashfs")
    for place in "/run/media/sam/backup", "/media/storage", "/srv":
        box.mount(place, 99)
    box.mount("/srv/bound", 99, source=box.mounts["/srv"][0])
    box.mount("/ro", 99, source=box.mounts["/srv"][0], options="ro")
    box.attach("sdb", "usb-Stick", bus="usb2")
    box.mount("/mnt/stick", 99, source="/dev/sdb1")
    box.mount("/net", None, "autofs", "auto.net")
    box.mount("/net/films", 99, "nfs4", "server:/films")
    box.write("/etc/fstab", "UUID=1 /media/storage ext4 nofail 0 0\nUUID=2 /mnt/stick ext4 noauto 0 0")
    full = {found["id"]: found.get("lasting", False) for found in box.look() if found["mark"] == "⛔"}
    assert full == {
        "/run/media/sam/backup": False,
        "/media/storage": True,
        "/srv": True,
        "/mnt/stick": False,
        "/net/films": False,
    }


def test_a_mount_is_still_there_when_df_lists_its_disk_under_a_shorter_name(box):
    box.mount("/srv/data", 50, source="/dev/sdb1")
    box.look()
    box.mount("/srv/data", None, source="/dev/sdb1")
    box.mount("/d", 60, source="/dev/sdb1")
    seen = box.look()
    assert seen.lines("/srv/data") == ["OK /srv/data on nas is 60% full"] and not seen.of("/d")


def test_the_users_own_limits(home, box):
    box.mount("/srv/media", 97)
    box.pools(tank=("ONLINE\t85%", "  pool: tank\nerrors: No known data errors"))
    box.write("/sys/class/thermal/thermal_zone0/temp", "70000")
    box.write("/sys/class/thermal/thermal_zone0/type", "cpu-thermal")
    box.mount("/mnt/disk1", 97)
    box.mount("/tank", 85, "zfs", "tank")
    limits = "/srv/media/=98", "/mnt/disk*=99", "/=40%", "memory=30,50", "temperature=65", "tank=90,97"
    assert box.look("--limit", *limits).troubles() == [
        "⛔ / on nas is 41% full",
        "⚠ memory on nas is 40% used",
        "⛔ sensor cpu-thermal on nas is at 70 °C",
    ]
    add = "anna-add-check", "machine", "nas", "--ssh", "nas", "--limit"
    for wrong in "memory", "memory=95,90", "=90", "memory=lots":
        assert f"{wrong} is no limit" in home.refused(*add, wrong)
    assert "--limit names /srv/medai, which I do not find on nas" in home.ok(*add, "/srv/medai=98", *limits)


# Memory, load, heat and updates

ARC = "/proc/spl/kstat/zfs/arcstats"


@pytest.mark.parametrize(
    ("files", "line"),
    [
        ({"/proc/meminfo": "MemTotal: 1000 kB\nMemAvailable: 10 kB"}, "⛔ memory on nas is 99% used"),
        ({ARC: "c_min 4 102400\nsize 4 409600"}, "OK memory on nas is 10% used"),
        (
            {"/proc/meminfo": "MemTotal: 1000 kB\nMemFree: 100 kB\nBuffers: 50 kB\nCached: 400 kB"},
            "OK memory on nas is 45% used",
        ),
        ({"/proc/vmstat": "oom_kill 2"}, "⛔ memory on nas ran out, and 2 processes were killed"),
        ({"/proc/loadavg": "9 8 7 1/100 42"}, "⚠ load on nas is 7, with 2 CPUs"),
        ({"/run/reboot-required": "yes"}, "⚠ a reboot on nas is pending"),
        (
            {"/sys/class/hwmon/hwmon1/name": "rpi_volt", "/sys/class/hwmon/hwmon1/in0_lcrit_alarm": "1"},
            "⚠ the power supply on nas gives too low a voltage",
        ),
    ],
)
def test_the_system(box, files, line):
    box.look()
    for name, text in files.items():
        box.write(name, text)
    assert line in [f"{found['mark']} {found['text']}" for found in box.look()]


def test_an_lxc_guest_takes_none_of_its_hosts_figures(box):
    box.mount("/", 50, "zfs", "rpool/data/subvol-101-disk-0")
    box.mount("/proc/meminfo", None, "fuse.lxcfs", "lxcfs")
    box.look()
    box.attach("sda", "ata-WDC_1")
    for name, text in {
        "/proc/meminfo": "MemTotal: 1000 kB\nMemAvailable: 10 kB",
        ARC: "size 4 8000000000",
        "/proc/vmstat": "oom_kill 5",
        "/proc/loadavg": "40 40 40 1/100 42",
        "/proc/mdstat": "md0 : active raid1 sda1[0]\n      100 blocks [2/1] [U_]",
        "/sys/class/thermal/thermal_zone0/temp": "105000",
    }.items():
        box.write(name, text)
    seen = box.look()
    assert seen.troubles() == ["⛔ memory on nas is 99% used"]
    assert [found["id"] for found in seen] == ["system", "/", "memory"]
    box.answers("systemctl", list_units=says("sys-kernel-config.mount loaded failed failed Kernel"))
    assert box.look().troubles() == seen.troubles()
    box.write("/sys/fs/cgroup/memory.events", "oom 1\noom_kill 1")
    assert box.look().lines("oom") == ["⛔ memory on nas ran out, and a process was killed"]


def test_each_sensor_is_named_and_can_be_ignored(box):
    chips = {
        "coretemp": {"temp1": ("Package id 0", 101), "temp2": ("Core 0", 60)},
        "nct6776": {"temp2": ("CPUTIN", 114)},
        "it8728": {"temp3": ("", 114), "temp4": ("", -128)},
        "drivetemp": {"temp1": ("", 110)},
    }
    for number, (chip, inputs) in enumerate(chips.items()):
        box.write(f"/sys/class/hwmon/hwmon{number}/name", chip)
        for name, (label, celsius) in inputs.items():
            box.write(f"/sys/class/hwmon/hwmon{number}/{name}_input", celsius * 1000)
            box.write(f"/sys/class/hwmon/hwmon{number}/{name}_label", label)
    hot = "⛔ sensor coretemp/Package id 0 on nas is at 101 °C"
    seen = box.look()
    assert sorted(seen.troubles()) == [
        "⚠ sensor nct6776/CPUTIN on nas is at 114 °C",
        hot,
        "⛔ sensor it8728/temp3 on nas is at 114 °C",
    ]
    advice = shlex.split(seen.one("temperature:it8728/temp3")["fix"].split("`")[1])
    assert advice == ["anna", "lab", "edit", "nas", "--ignore", "it8728/temp3"]
    seen = box.look(*advice[-2:], "CPUTIN")
    assert seen.troubles() == [hot] and seen.one("temperature")["metrics"] == {"celsius": 60}


DNF = """Available Upgrades
curl.x86_64                    8.2.1-5.fc39     updates       \n\
kernel.x86_64                  6.8.4-100.fc39   updates-testing
python3-a-very-long-name-that-wraps.noarch
                               2:1.0-1.fc39     updates       """


@pytest.mark.parametrize(
    ("program", "body", "lines"),
    [
        ("apt-get", says("Inst curl [1] (2 Debian)\nConf curl (2)"), ["⚠ 1 update on nas is waiting"]),
        ("dnf", says(DNF), ["⚠ 3 updates on nas are waiting"]),
        ("dnf", complains("Error: no cache"), ["⚠ cannot see the updates on nas: Error: no cache"]),
        ("pacman", "exit 1", []),
        ("midclt", "", []),
    ],
)
def test_updates(box, program, body, lines):
    box.prints("dpkg-query", "curl 1 installed")
    box.program(program, body)
    if program == "midclt":
        box.program("apt-get", complains("Package management tools are disabled"))
    assert box.look().troubles() == box.look().troubles() == lines


def test_a_reboot_a_kernel_a_package_and_an_image_are_noted(box):
    def versions(number):
        box.write("/proc/sys/kernel/osrelease", f"6.{number}.0")
        box.write("/proc/sys/kernel/random/boot_id", f"boot-{number}")
        box.prints("dpkg-query", f"samba 4.{number} installed")
        box.answers(
            "docker", ps=says("web Up 3 hours"), inspect=says(f"/web nginx:1 sha256:{str(number) * 64}")
        )
        return box.look(at=START + timedelta(hours=number)).one("system").get("changes", [])

    assert versions(1) == []
    assert [change["text"] for change in versions(2)] == [
        "rebooted",
        "kernel 6.1.0 → 6.2.0",
        "package samba 4.1 → 4.2",
        f"container web nginx:1@{'1' * 12} → nginx:1@{'2' * 12}",
    ]


# Other systems. The layouts are those of their df(1), mount(8) and sysctl(8).

MAC = {
    "sysctl": "kern.ostype: Darwin\nkern.osrelease: 24.1.0\nhw.ncpu: 8\nvm.loadavg: { 1.90 2.00 2.10 }\n"
    "kern.memorystatus_level: 62",
    "mount": """/dev/disk3s1s1 on / (apfs, sealed, local, read-only, journaled)
devfs on /dev (devfs, local, nobrowse)
/dev/disk3s6 on /System/Volumes/VM (apfs, local, noexec, journaled, noatime, nobrowse)
/dev/disk3s5 on /System/Volumes/Data (apfs, local, journaled, nobrowse, protect)
map auto_home on /System/Volumes/Data/home (autofs, automounted, nobrowse)
/dev/disk4s1 on /Volumes/An App (hfs, local, nodev, nosuid, read-only, noowners, mounted by sam)""",
    "df": [
        ("/dev/disk3s1s1 1000 20 40 34%", "400 9000 4%", "/"),
        ("devfs 400 400 0 100%", "700 0 100%", "/dev"),
        ("/dev/disk3s6 1000 900 40 96%", "4 9000 0%", "/System/Volumes/VM"),
        ("/dev/disk3s5 1000 900 40 96%", "2000 9000 18%", "/System/Volumes/Data"),
        ("map auto_home 0 0 0 100%", "0 0 -", "/System/Volumes/Data/home"),
        ("/dev/disk4s1 600 600 0 100%", "90 400 18%", "/Volumes/An App"),
    ],
    "troubles": ["⛔ /System/Volumes/Data on nas is 96% full"],
    "well": ["OK memory on nas is 38% used", "OK load on nas is 2.1, with 8 CPUs"],
}
FREEBSD = {
    "sysctl": "kern.ostype: FreeBSD\nkern.osrelease: 14.1\nhw.ncpu: 4\nvm.loadavg: { 0.32 0.33 0.25 }\n"
    "vm.stats.vm.v_page_size: 4096\nvm.stats.vm.v_page_count: 1000\nvm.stats.vm.v_free_count: 100\n"
    "vm.stats.vm.v_inactive_count: 200\nkstat.zfs.misc.arcstats.size: 409600\ndev.cpu.0.temperature: 91.0C",
    "mount": """/dev/gpt/rootfs on / (ufs, local, soft-updates)
devfs on /var/dhcpd/dev (devfs)
fdescfs on /var/unbound/dev/fd (fdescfs)
/usr/local/lib/python3.11 on /var/unbound/usr/local/lib/python3.11 (nullfs, local, read-only)""",
    "df": [
        ("/dev/gpt/rootfs 1000 300 700 30%", "970 30 97%", "/"),
        ("devfs 2 0 2 0%", "0 0 100%", "/var/dhcpd/dev"),
        ("fdescfs 2 2 0 100%", "4 90 4%", "/var/unbound/dev/fd"),
    ],
    "troubles": [
        "⛔ / on nas is 30% full, but has used 97% of its inodes",
        "⚠ sensor dev.cpu.0 on nas is at 91 °C",
    ],
    "well": ["OK memory on nas is 60% used", "OK load on nas is 0.25, with 4 CPUs"],
}


@pytest.mark.parametrize("system", [MAC, FREEBSD], ids=["macOS", "FreeBSD"])
def test_a_system_with_no_proc(box, system):
    box.remove("/proc")
    box.remove("/base/timeout")
    box.prints("sysctl", system["sysctl"])
    box.prints("mount", system["mount"])
    box.write("/answers/df-P", "\n".join(f"{space} {place}" for space, _, place in system["df"]))
    box.write("/answers/df-Pi", "\n".join(map(" ".join, system["df"])))
    seen = box.look()
    assert seen.troubles() == [*system["troubles"], "⚠ cannot see SMART on nas: smartctl is not installed"]
    assert seen.lines("memory") + seen.lines("load") == system["well"]


def test_an_unknown_system_and_a_df_without_inodes_are_said_to_be_unseen(box):
    box.remove("/proc")
    box.program("df", f"[ $1 = -P ] && exec cat /answers/df-P; {complains('df: unrecognized option: i')}")
    assert [line.partition(":")[0] for line in box.look().troubles()] == [
        f"⚠ cannot see the {part} on nas" for part in ("inodes", "memory", "load")
    ]


def test_a_slow_machine_is_seen_once_it_is_given_more_time(home, box):
    """Its docker would need 40 seconds."""
    box.program("timeout", '[ "$1" -gt 40 ] || [ "$2" != docker ] || exit 124; shift; "$@"')
    box.answers("docker", ps=says("web Exited (1) 2 hours ago"))
    assert box.look().one("docker")["unverified"]
    home.configure(watch={"check_seconds": 120})
    assert box.look().lines("docker:web") == ["⛔ container web on nas has exited, with status 1"]
