"""Faults made for real on the test machine. Each reaches the phone in the right words, and clears.

A look is slow under emulation, so faults that do not touch each other share one.
"""

import re
from datetime import datetime, timedelta

import pytest

from support.checks import json_lines
from support.guest import SECONDS
from support.home import ROOT
from support.machine import Findings

# Emulation is too slow to count updates in time, and its load says nothing.
# The container web starts with the machine, which to rounds that are hours apart would be a crash loop.
LEFT_OUT = "--ignore", "updates", "load", "web"
NVME = {"path": "/machine/peripheral/nvme", "property": "smart_critical_warning"}
DISK = "/dev/disk/by-id/ata-QEMU_HARDDISK_sata1"
ROTTEN = b"This block is about to rot."


class Watch:
    """Anna, watching the machine, and what her rounds put on the phone."""

    def __init__(self, home, telegram, guest):
        self.home, self.telegram = home, telegram
        home.now = datetime.now()
        home.ok("anna-pause")  # so that no gathering of evidence slows the next look
        guest.connect(home)

    def add(self, host):
        return self.home.ok("anna-add-check", "machine", host, "--ssh", host, *LEFT_OUT, seconds=SECONDS)

    def round(self):
        """The messages of a round two hours on, by when a kill for want of memory is no longer a fault."""
        self.home.now += timedelta(hours=2)
        before = len(self.telegram.texts)
        self.home.ok("anna-watch", seconds=SECONDS)
        return "\n".join(self.telegram.texts[before:])

    def tells(self, *patterns):
        sent = self.round()
        assert [pattern for pattern in patterns if not re.search(pattern, sent)] == [], sent
        return sent

    def clears(self, *names):
        sent = self.round()
        assert "✅" in sent and "⛔" not in sent, sent
        assert [name for name in names if name not in sent] == [], sent
        assert self.open_faults() == []

    def open_faults(self):
        (latest,) = json_lines((self.home.state / "watch/round.json").read_text())
        return [fault["text"] for fault in latest["faults"] if fault["section"].startswith("nas")]


@pytest.fixture
def watch(home, telegram, guest):
    return Watch(home, telegram, guest)


def test_a_healthy_machine_raises_nothing_but_its_power_cut_and_boots_with_other_letters(watch, guest):
    letters = "readlink /dev/disk/by-id/*HARDDISK_*[01]"
    assert "passes SMART" in watch.add("nas")
    unprivileged = watch.add("nas-plain")
    assert "NOPASSWD: /usr/sbin/smartctl" in unprivileged and "the group docker" in unprivileged
    assert watch.round() == ""
    before = guest.run(f"sync; {letters}")
    guest.cut_power()
    try:
        watch.tells(r"⛔.*nas.* not answer")
    finally:
        guest.boot(other_order=True)
    assert guest.run(letters) != before
    watch.clears("nas")
    assert watch.round() == ""


def test_the_probe_starts_no_daemon_and_leaves_nothing(home, guest):
    def look(host):
        printed = home.ok(ROOT / "lib/checks/machine", "--ssh", host, *LEFT_OUT, env={"ANNA_SECTION": host})
        return Findings(json_lines(printed))

    guest.connect(home)
    files = "find /home/sam | sort"
    guest.run("systemctl stop docker.service; rm -rf /home/sam/.local /home/sam/.config")
    try:
        before = guest.run(files)
        assert "docker.service is stopped" in look("nas").one("docker")["text"]
        assert guest.run("systemctl is-active docker.socket docker.service || true") == "active\ninactive\n"
        assert guest.run(files) == before and guest.attempt("pgrep -u sam 'podman|catatonit'").returncode == 1
    finally:
        guest.run("systemctl start docker.service")


def test_units_containers_and_memory(watch, guest):
    watch.add("nas")
    watch.round()
    guest.run("""
        systemd-run --unit=broken sh -c 'echo cannot read its config; sleep 2; exit 1'
        systemd-run --unit=loop -p Restart=always -p RestartSec=50 sh -c 'exit 1'
        systemd-run --unit=hog -p MemoryMax=8M sh -c 'echo loading; sleep 2; exec tail /dev/zero'
        docker run -d --network none --name crash tiny:1 sh -c 'echo no such table; exit 3'
        docker run -d --network none --name sick --stop-timeout 0 --health-cmd false --health-retries 1 \\
            --health-interval 20s tiny:1 sleep infinity
        podman import -q /srv/tiny.tar tiny:1
        podman run --network none --name db tiny:1 /bin/sh -c 'exit 2' || true
    """)
    try:
        guest.wait_until("systemctl -q is-failed hog && systemctl -q is-failed broken")
        guest.wait_until("docker ps | grep -q unhealthy")
        guest.run("systemctl restart loop")
        watch.tells(
            r"broken\.service.* failed",
            "> cannot read its config",
            r"loop\.service on nas keeps restarting",
            r"hog\.service.* failed",
            "killed by the OOM killer",
            "memory on nas ran out",
            "container crash on nas has exited, with status 3\n> no such table",
            "container sick on nas is unhealthy",
        )
        assert "cannot see root's podman containers on nas" in watch.home.ok("anna-brief")
        guest.run("echo 'sam ALL=(root) NOPASSWD: /usr/bin/podman' >/etc/sudoers.d/podman")
        watch.tells("root's podman container db on nas has exited, with status 2")
        guest.run("podman rm db")
    finally:
        guest.attempt("systemctl stop loop; systemctl reset-failed; docker rm -f crash sick")
    try:
        watch.clears("broken", "loop", "hog", "crash", "sick", "db")
    finally:
        guest.run("rm /etc/sudoers.d/podman; podman rm -af")


def test_filesystems_arrays_and_disks(watch, guest):
    guest.run("""
        mkdir -p /srv/fuse /srv/behind /srv/small /srv/frozen
        bindfs /srv/behind /srv/fuse
        mount -t tmpfs -o size=1m,nr_inodes=20 small /srv/small
        mount -t tmpfs -o size=1m frozen /srv/frozen
        truncate -s 40M /run/thin.img
        vgcreate -q guests $(losetup --show -f /run/thin.img)
        lvcreate -q --monitor n --poolmetadataspare n -L 16M -T guests/pool -V 32M -n vm
    """)
    guest.run("echo 'sam ALL=(root) NOPASSWD: /usr/sbin/dmsetup status *' >/etc/sudoers.d/thin")
    watch.add("nas")
    assert watch.round() == ""
    guest.run(f"""
        echo x >/sys/fs/ext4/vdb/trigger_fs_error
        fallocate -l 250M /srv/fast/big
        for number in $(seq 19); do : >/srv/small/$number; done
        mount -o remount,ro /srv/frozen
        dd if=/dev/zero of=/dev/guests/vm bs=256k count=63 oflag=direct
        mdadm /dev/md0 --fail {DISK}
        yes '{ROTTEN.decode()}' | head -c 200k >/srv/butter/file
        sync
        kill -STOP $(pidof bindfs)
    """)
    guest.corrupt("btrfs0", ROTTEN)
    guest.monitor("qom-set", **NVME, value=4)
    try:
        guest.attempt("btrfs scrub start -B /srv/butter")
        watch.tells(
            "/srv/data on nas has had 1 filesystem error",
            r"/srv/fast on nas is (9\d|100)% full",
            "/srv/fuse on nas does not answer",
            "/srv/small on nas .* 100% of its inodes",
            "/srv/frozen on nas has gone read-only",
            "thin pool guests/pool on nas is 98% full",
            r"array md0 on nas is degraded: sd\w \(ata-QEMU_HARDDISK_sata1\) has failed",
            r"btrfs butter on nas counts \d+ errors on device 1",
            "disk /dev/nvme0 .* gives a critical warning: it is no longer reliable",
        )
    finally:
        guest.monitor("qom-set", **NVME, value=0)
        guest.run(f"""
            kill -CONT $(pidof bindfs)
            umount /srv/data; e2fsck -fy /dev/vdb || [ $? = 1 ]; mount /srv/data
            rm /srv/fast/big /srv/small/* /srv/butter/file
            mount -o remount,rw /srv/frozen
            lvremove -qy guests/vm
            mdadm /dev/md0 --remove failed --add {DISK}; mdadm --wait /dev/md0 || true
            btrfs device stats -z /srv/butter
        """)
    watch.clears(
        "/srv/data",
        "/srv/fast",
        "/srv/fuse",
        "/srv/small",
        "/srv/frozen",
        "guests/pool",
        "md0",
        "butter",
        "nvme0",
    )
    guest.run("""
        umount /srv/fuse /srv/small /srv/frozen
        vgremove -qfy guests; losetup -D; rm /run/thin.img /etc/sudoers.d/thin
    """)


def test_a_pool_rots_loses_a_disk_and_is_suspended(watch, guest):
    watch.add("nas")
    watch.round()
    guest.run(
        f"zfs set compression=off tank; yes '{ROTTEN.decode()}' | head -c 200k >/srv/tank/file; zpool sync"
    )
    for disk in "zfs0", "zfs1":
        guest.corrupt(disk, ROTTEN)
    guest.run("zpool scrub -w tank; umount /srv/raid")
    try:
        guest.pull("zfs1")
        guest.wait_until("date >/srv/tank/note; zpool sync; zpool list -H -o health | grep -q DEGRADED")
        watch.tells(
            r"pool tank on nas has \d+ data error",
            r"pool tank on nas is DEGRADED: scsi-0QEMU_QEMU_HARDDISK_zfs1 is (FAULTED|REMOVED|UNAVAIL)",
            "HARDDISK_zfs1.* gone",
            "/srv/raid.* gone",
        )
        guest.pull("zfs0")
        guest.run("(date >/srv/tank/note; zpool sync) >/dev/null 2>&1 &")
        guest.wait_until("grep -q SUSPENDED /proc/spl/kstat/zfs/tank/state")
        assert "✅" not in watch.tells("pool tank on nas is SUSPENDED")
    finally:
        guest.cut_power()
        guest.boot()
        guest.run(
            "rm -f /srv/tank/file; zpool sync; zpool scrub -w tank; zpool scrub -w tank; zpool clear tank"
        )
    watch.clears("tank", "/srv/raid")
