"""Pools, arrays, btrfs and thin pools on a stand-in machine, in the layouts of their own manuals."""

import pytest

from support.machine import HANG, StandIn, complains, says


@pytest.fixture
def box(home):
    home.now = "2026-11-20 10:00"
    return StandIn(home)


# ZFS


def status(name, second="sdb ONLINE 0 0 0", head="", errors="No known data errors", health="ONLINE"):
    return f"""  pool: {name}
 state: {health}
{head}
config:

\tNAME        STATE     READ WRITE CKSUM
\t{name}        {health}       0     0     0
\t  mirror-0  {health}       0     0     0
\t    sda     ONLINE       0     0     0
\t    {second}

errors: {errors}
"""


def scrub(repaired="0B", errors=0, date="Sun Nov  8 00:34:02 2026"):
    return f"  scan: scrub repaired {repaired} in 00:10:01 with {errors} errors on {date}"


# Each pool's row in `zpool list`, what is odd in its status, and the verdict.
POOLS = [
    ("ONLINE\t41%", {"head": scrub()}, "OK is ONLINE, 41% full"),
    ("ONLINE\t80%", {}, "⚠ is 80% full"),
    ("ONLINE\t95%", {}, "⛔ is 95% full"),
    ("DEGRADED\t41%", {"second": "sdb FAULTED 9 0 0  too many errors"}, "⛔ is DEGRADED: sdb is FAULTED"),
    (
        "DEGRADED\t41%",
        {"second": "9175 UNAVAIL 0 0 0  was /dev/sdc1"},
        "⛔ is DEGRADED: /dev/sdc1 is UNAVAIL",
    ),
    ("UNAVAIL\t-", {}, "⛔ is UNAVAIL"),
    ("ONLINE\t41%", {"second": "sdb OFFLINE 0 0 0"}, "⛔ has lost a disk: sdb is OFFLINE"),
    ("ONLINE\t41%", {"second": "logs\n\t  nvme0n1 FAULTED 0 0 0"}, "⛔ has lost a disk: nvme0n1 is FAULTED"),
    (
        "ONLINE\t41%",
        {"second": "cache\n\t  sdc FAULTED 0 0 0"},
        "⚠ is short of a spare or a cache: sdc is FAULTED",
    ),
    (
        "ONLINE\t41%",
        {"second": "spares\n\t  sdc INUSE  in use"},
        "⚠ is short of a spare or a cache: sdc is INUSE",
    ),
    ("ONLINE\t41%", {"second": "spares\n\t  sdc AVAIL"}, "OK is ONLINE, 41% full"),
    ("ONLINE\t41%", {"second": "sdb ONLINE 0 0 1.5K"}, "⚠ counts 1536 errors on sdb"),
    ("ONLINE\t41%", {"errors": "412 data errors, use '-v' for a list"}, "⛔ has 412 data errors"),
    ("ONLINE\t41%", {"head": scrub("128K")}, "⚠ needed 128K repaired in its last scrub"),
    ("ONLINE\t41%", {"head": scrub(errors=3)}, "⛔ had 3 errors that its last scan could not repair"),
    ("ONLINE\t41%", {"head": scrub(date="Wed Nov 20 10:00:00 2024")}, "⚠ has not been scrubbed for 730 days"),
    ("ONLINE\t41%", {"head": "  scan: resilver in progress since Sun Nov  8"}, "⚠ is resilvering"),
    ("ONLINE\t41%", {"head": "status: Some supported features are not enabled."}, "OK is ONLINE, 41% full"),
    ("ONLINE\t41%", {"head": "status: Errata #4 detected."}, "⚠ reports: Errata #4 detected."),
]


@pytest.mark.parametrize("kind", ["zfs", "machine"])
def test_each_state_of_a_pool(box, kind):
    cases = {f"pool{number}": case for number, case in enumerate(POOLS)}
    box.pools(
        **{name: (row, status(name, health=row.split()[0], **odd)) for name, (row, odd, _) in cases.items()}
    )
    seen = box.look(kind=kind)
    for name, (*_, verdict) in cases.items():
        assert [line.replace(f" pool {name} on nas", "") for line in seen.lines(name)] == [verdict]
        assert [seen.one(name)[field] for field in ("host", "lasting", "name")] == [
            "nas",
            True,
            f"pool {name}",
        ]


def test_each_trouble_of_a_pool_has_its_own_state(box):
    def states(row, **odd):
        box.pools(tank=(row, status("tank", **odd)))
        return box.look(kind="zfs").of("tank")

    first, second = states("ONLINE\t96%", errors="412 data errors")
    assert {first["state"], second["state"]} == {"full", "data errors"}
    assert first["metrics"]["data_errors"] == 412 and "data_errors" in first["counts"]
    (one_lost,) = states("DEGRADED\t9%", second="sdb FAULTED 0 0 0")
    (two_lost,) = states("DEGRADED\t9%", second="sdb FAULTED 0 0 0\n\t    sdc REMOVED 0 0 0")
    assert one_lost["state"] != two_lost["state"]


def test_a_pool_whose_reservations_leave_nothing(box):
    box.pools(tank=("ONLINE\t30%", status("tank")))
    box.prints("zfs", "tank\t985000000\t15000000")
    assert box.look().troubles() == [
        "⛔ pool tank on nas is 98% full with its reservations, and has 15 MB left"
    ]


@pytest.mark.parametrize("kind", ["zfs", "machine"])
def test_a_pool_that_hangs_hides_neither_its_health_nor_another_pool(box, kind):
    listing = "tank\tSUSPENDED\t41%\nslow\tONLINE\t1%\nfine\tONLINE\t1%"
    box.answers("zpool", list=says(listing), status=f"[ $2 = fine ] || {HANG}; {says(status('fine'))}")
    seen = box.look(kind=kind)
    assert seen.lines("tank") + seen.lines("fine") == [
        "⛔ pool tank on nas is SUSPENDED",
        "OK pool fine on nas is ONLINE, 1% full",
    ]
    assert seen.one("slow")["unverified"] and "status tank" not in box.calls("zpool")
    box.program("zpool", HANG)
    box.write("/proc/spl/kstat/zfs/tank/state", "SUSPENDED")
    seen = box.look(kind=kind)
    assert seen.lines("tank") == ["⛔ pool tank on nas is SUSPENDED"] and seen.one("pools")["hides"] == [
        "pools"
    ]


def test_zfs_that_is_missing_dead_or_closed_to_us(box):
    def line(*pools):
        (found,) = box.look(*pools, kind="zfs")
        return found["mark"], found["text"].removeprefix("nas: the check failed: ")

    assert line() == ("⚠", "ZFS is not installed on nas")
    box.pools()
    assert line() == ("⛔", "no pool is imported on nas")
    assert line("tank") == ("⛔", "pool tank on nas is not imported")
    box.program("zpool", complains("The ZFS modules are not loaded.\nTry running modprobe."))
    assert line() == ("⛔", "ZFS on nas is not running: The ZFS modules are not loaded.")
    assert box.look().troubles() == []  # many machines have its programs, and no pool
    box.program("zpool", complains("Permission denied the ZFS utilities must be run as root."))
    assert line() == ("⚠", "Permission denied the ZFS utilities must be run as root.")


# md


def mdstat(box, **arrays):
    pages = "".join(f"{name} : {text}\n\n" for name, text in arrays.items())
    box.write("/proc/mdstat", f"Personalities : [raid1]\n{pages}unused devices: <none>")
    return box.look()


WHOLE = "active raid1 sdb1[1] sda1[0]\n      100 blocks [2/2] [UU]"
ARRAYS = [
    (WHOLE, "OK is whole"),
    ("active raid1 sda1[0]\n      100 blocks [2/1] [U_]", "⛔ is degraded: it is short of 1 disk"),
    ("active raid1 sdb1[1](F) sda1[0]\n      100 blocks [2/1] [U_]", "⛔ is degraded: sdb1 has failed"),
    (
        "active raid1 sdc1[2](F) sdb1[1] sda1[0]\n      1 blocks [2/2] [UU]",
        "⛔ has lost a member: sdc1 has failed",
    ),
    (f"{WHOLE}\n      [=>..]  resync =  9.1%", "⚠ is in a resync"),
    (f"{WHOLE}\n      [=>..]  check =  9.1%", "OK is whole"),
    ("inactive sda1[0](S)\n      100 blocks", "⛔ is inactive"),
]


def test_each_state_of_an_array(box):
    seen = mdstat(box, **{f"md{number}": text for number, (text, _) in enumerate(ARRAYS)})
    for number, (_, verdict) in enumerate(ARRAYS):
        assert [line.replace(f" array md{number} on nas", "") for line in seen.lines(f"md:md{number}")] == [
            verdict
        ]


def test_an_array_that_waits_for_the_monthly_check_is_well(box):
    waiting = f"{WHOLE}\n      \tresync=DELAYED"
    assert mdstat(box, md0=f"{WHOLE}\n      [=>..]  check =  6.4%", md1=waiting).troubles() == []


def test_an_array_keeps_its_identity_and_names_the_disk_that_went_missing(box):
    def boot(array, first, second):
        for device, link in (array, "md-uuid-1a:2b"), (first, "ata-WDC_1-part1"), (second, "ata-WDC_2-part1"):
            box.link(f"/dev/disk/by-id/{link}", f"../../{device}")

    boot("md0", "sda1", "sdb1")
    assert mdstat(box, md0=WHOLE).one("md:1a2b")["lasting"]
    boot("md127", "sdc1", "sda1")
    assert mdstat(box, md127="active raid1 sda1[1]\n      100 blocks [2/1] [_U]").lines("md:1a2b") == [
        "⛔ array md127 on nas is degraded: ata-WDC_1-part1 is missing"
    ]
    assert not box.look("--ignore", "md127").of("md:1a2b")


@pytest.mark.parametrize(
    ("name", "blocks", "slots", "sign"),
    [("md9", 530048, 32, ""), ("md0", 2490176, 12, ""), ("md1", 12345, 4, "/etc/synoinfo.conf")],
)
def test_a_system_mirror_with_more_slots_than_disks(box, name, blocks, slots, sign):
    def mirror(*disks):
        members = " ".join(f"{disk}[{number}]" for number, disk in enumerate(disks))
        filled = ("U" * len(disks)).ljust(slots, "_")
        return f"active raid1 {members}\n      {blocks} blocks [{slots}/{len(disks)}] [{filled}]"

    if sign:
        box.write(sign, "")
    assert mdstat(box, **{name: mirror("sda1", "sdb1")}).troubles() == []
    for _ in range(2):
        assert mdstat(box, **{name: mirror("sda1")}).troubles() == [
            f"⛔ array {name} on nas is degraded: sdb1 is missing"
        ]
    assert mdstat(box, md2=mirror("sda3", "sdb3")).one("md:md2")["mark"] == "⛔"


@pytest.mark.parametrize(
    ("changes", "line"),
    [
        ({}, "OK is started, with every disk"),
        ({"rdevStatus.1": "DISK_DSBL"}, "⛔ is degraded: disk 1 (sdc) is disabled"),
        (
            {"rdevStatus.29": "DISK_NP_DSBL", "diskId.29": "WDC_9"},
            "⛔ is degraded: parity 2 (WDC_9) is disabled and missing",
        ),
        ({"mdState": "STOPPED"}, "⛔ is not started: its state is STOPPED"),
        ({"rdevNumErrors.1": 12}, "⚠ counts 12 disk errors"),
    ],
)
def test_unraid(box, changes, line):
    facts = {"mdState": "STARTED", "mdNumDisabled": 1, "rdevStatus.0": "DISK_OK", "rdevStatus.1": "DISK_OK"}
    facts |= {
        "rdevName.1": "sdc",
        "rdevStatus.2": "DISK_NP",
        "rdevStatus.29": "DISK_NP_DSBL",
        "diskId.29": "",
    }
    box.write("/proc/mdstat", "\n".join(f"{name}={value}" for name, value in (facts | changes).items()))
    assert [one.replace(" the Unraid array on nas", "") for one in box.look().lines("md:unraid")] == [line]


# btrfs and LVM


def test_btrfs(box):
    for label, missing, errors in ("fine", 0, 0), ("rotten", 0, 4), ("short", 1, 0):
        box.write(f"/sys/fs/btrfs/{label}-id/label", label)
        box.write(f"/sys/fs/btrfs/{label}-id/devinfo/2/missing", str(missing))
        box.write(f"/sys/fs/btrfs/{label}-id/devinfo/2/error_stats", f"write_errs 0\nread_errs {errors}")
    seen = box.look()
    assert seen.troubles() == [
        "⛔ btrfs rotten on nas counts 4 errors on device 2",
        "⛔ btrfs short on nas is missing device 2",
    ]
    assert seen.one("btrfs:rotten-id")["counts"] == ["errors"] and seen.of("btrfs:fine-id")


def test_thin_pools(box):
    box.write("/sys/block/dm-1/dm/name", "pve-data_tdata")
    table = """\
pve-data-tpool: 0 9000 thin-pool 3 10/1000 990/1000 - rw discard_passdown queue_if_no_space - 1024
my--vg-fast: 0 9000 thin-pool 0 960/1000 10/1000 - rw discard_passdown queue_if_no_space - 1024
vg-dead-tpool: 0 9000 thin-pool Fail
vg-fine-tpool: 0 9000 thin-pool 0 10/1000 400/1000 - rw discard_passdown queue_if_no_space - 1024"""
    box.prints("dmsetup", table)
    seen = box.look()
    assert seen.troubles() == [
        "⛔ thin pool pve/data on nas is 99% full",
        "⛔ thin pool my-vg/fast on nas has used 96% of its metadata space",
        "⛔ thin pool vg/dead on nas has failed",
    ]
    assert seen.one("thin:vg/fine")["metrics"]["used_percent"] == 40
    box.log_in_as_a_user()
    assert box.look().troubles() == ["⚠ cannot see the thin pools on nas: dmsetup needs sudo"]
