"""What the released machine check remembered, as today's takes it over."""

from support.checks import json_lines
from support.machine import Findings, StandIn, says
from support.released import RELEASES, unpack

FAILING = {"serial_number": "S1", "smart_status": {"passed": False}}
ASLEEP = {"smartctl": {"exit_status": 2, "messages": [{"string": "Device is in STANDBY mode, exit(2)"}]}}
MIRROR = "md0 : active raid1 sdb1[1] sda1[0]\n      100 blocks [2/2] [UU]"


def test_what_went_missing_around_the_upgrade_is_still_missed_and_a_new_id_names_the_old(home):
    box = StandIn(home)
    box.mount("/srv", 10)
    box.mount("/mnt/ext", 10)
    box.pools(tank=("ONLINE\t41%", "  pool: tank\nerrors: No known data errors"))
    box.attach("sda", "ata-WDC_S1")
    box.attach("sdb", "ata-WDC_S2")
    box.link("/dev/disk/by-id/scsi-SATA_WDC_S1", "../../sda")
    box.link("/dev/disk/by-id/md-uuid-1a", "../../md0")
    box.write("/proc/mdstat", MIRROR)
    box.write("/sys/class/thermal/thermal_zone0/temp", "114000")
    box.smart(sda=FAILING)
    box.program("qm", says("  101 web running 2048 32.00 77"))
    released = unpack(RELEASES[2], home.base / "released") / "lib/checks/machine"
    before = Findings(json_lines(home.ok(released, "--ssh", "nas", env={"ANNA_SECTION": "nas"})))
    assert {found["id"] for found in before if found["mark"] == "⛔"} == {"temperature", "smart:/dev/sda"}

    box.unmount("/srv")
    box.pools()
    box.remove("/dev/disk/by-id/ata-WDC_S2")
    box.program("qm", says("  101 web stopped 2048 32.00 0"))
    box.smart(sda=ASLEEP)
    for _ in range(2):  # a look by hand does not use it up
        after = box.look()
        gone = {found["id"] for found in after if found.get("state") == "gone" and found["lasting"]}
        assert gone == {"/srv", "tank", "disk:ata-WDC_S2", "guest:101"}
    assert after.one("smart:/dev/sda")["mark"] == "⛔"
    box.smart(sda=FAILING)
    assert {found["was"]: found["id"] for found in box.look() if "was" in found} == {
        "temperature": "temperature:thermal_zone0",
        "smart:/dev/sda": "smart:S1",
        "md:md0": "md:1a",
    }
