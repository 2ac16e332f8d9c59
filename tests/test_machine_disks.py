"""SMART on a stand-in machine, in the layout of smartctl --json."""

import json
from datetime import datetime, timedelta

import pytest

from support.machine import HANG, StandIn, says

START = datetime(2026, 11, 5, 10)
NVME = "nvme_smart_health_information_log"


@pytest.fixture
def box(home):
    return StandIn(home)


def passing(serial="S1", **facts):
    return {"serial_number": serial, "smart_status": {"passed": True}} | facts


def attributes(*rows):
    """Each row is a number, a name, a raw value and perhaps a normalised one."""
    table = [
        {"id": number, "name": name, "value": value[0] if value else 100, "raw": {"value": raw}}
        for number, name, raw, *value in rows
    ]
    return {"ata_smart_attributes": {"table": table}}


def nvme_tests(*results):
    return {"nvme_self_test_log": {"table": [{"self_test_result": {"value": value}} for value in results]}}


def scsi_tests(*results):
    tests = {f"scsi_self_test_{number}": {"result": {"value": value}} for number, value in enumerate(results)}
    return tests | {"smartctl": {"exit_status": 128}}


def refusal(words):
    return {"smartctl": {"exit_status": 2, "messages": [{"string": words}]}}


ASLEEP = refusal("Device is in STANDBY mode, exit(2)")
WELL = "OK passes SMART"
DISKS = [
    ({}, WELL),
    ({"smart_status": {"passed": False}}, "⛔ is failing, by its own account"),
    ({"smartctl": {"exit_status": 128}}, "⛔ has failed a self-test"),
    (nvme_tests(1, 7, 0), "⛔ has failed a self-test"),
    (nvme_tests(0, 7), WELL),
    (nvme_tests(2), WELL),
    (scsi_tests(0, 0, 7), WELL),
    (scsi_tests(15, 5, 0), "⛔ has failed a self-test"),
    (attributes((197, "Current_Pending_Sector", 8)), "⚠ has 8 pending sectors"),
    (attributes((197, "Current_Pending_Sector", 65536)), "⚠ has 65536 pending sectors"),
    (attributes((197, "Bogus_Current_Pend_Sect", 1)), WELL),
    (attributes((197, "Current_Pending_ECC_Cnt", 1), (198, "Host_Reads_GiB", 9000)), WELL),
    (attributes((199, "UDMA_CRC_Error_Count", 108)), WELL),
    (attributes((177, "Wear_Leveling_Count", 2900, 2)), "⚠ has used 98% of its life"),
    (attributes((233, "Media_Wearout_Indicator", 0, 5)), "⚠ has used 95% of its life"),
    (attributes((230, "Media_Wearout_Indicator", 0, 2)), WELL),
    (attributes((230, "Media_Wearout_Indicator", 0, 97)), "⚠ has used 97% of its life"),
    (attributes((230, "Media_Wearout_Indicator", 0x012E0014012E, 100)), WELL),
    (attributes((231, "SSD_Life_Left", 4, 100)), "⚠ has used 96% of its life"),
    ({NVME: {"critical_warning": 4}}, "⛔ gives a critical warning: it is no longer reliable"),
    ({NVME: {"percentage_used": 93}}, "⚠ has used 93% of its life"),
    ({NVME: {"media_errors": 1}}, "⚠ has 1 media error"),
    ({"scsi_grown_defect_list": 56}, "⚠ has 56 reallocated sectors"),
    ({"temperature": {"current": 63}}, "⚠ is at 63 °C"),
    ({"temperature": "warm"}, "⚠ gives no SMART data: smartctl's report is not of the expected shape"),
]


def verdicts(seen, serial):
    return [
        f"{found['mark']} {found['text'].partition(' on nas ')[2]}" for found in seen.of(f"smart:{serial}")
    ]


def test_each_report_and_the_same_disks_asleep(box):
    box.smart(**{f"sd{number}": passing(f"S{number}") | odd for number, (odd, _) in enumerate(DISKS)})
    seen = box.look()
    assert [verdicts(seen, f"S{number}") for number in range(len(DISKS))] == [[line] for _, line in DISKS]
    assert seen.one("smart:S0")["text"] == "disk /dev/sd0 S0 on nas passes SMART"
    sleeps = [ASLEEP, refusal("Device is in LOW POWER mode, exit(2)")]
    box.smart(**{f"sd{number}": sleeps[number % 2] for number in range(len(DISKS) - 1)})
    seen = box.look()
    for number, (_, line) in enumerate(DISKS[:-1]):
        assert verdicts(seen, f"S{number}") == ["OK is asleep" if line == WELL else line]


def test_a_count_that_grows_is_news_and_fast_growth_is_a_fault(box):
    def after(days, reallocated, pending, cable=5):
        rows = (5, "Reallocated_Sector_Ct", reallocated), (197, "Current_Pending_Sector", pending)
        box.smart(sda=passing() | attributes(*rows, (199, "UDMA_CRC_Error_Count", cable)))
        return box.look(at=START + timedelta(days)).of("smart:S1")

    (steady,), (grown,), (dying,) = after(0, 7, 0), after(1, 8, 0), after(10, 8, 600)
    assert (steady["mark"], grown["mark"]) == ("⚠", "⚠") and steady["state"] != grown["state"]
    assert grown["text"].endswith("has 8 reallocated sectors (1 new this week)")
    assert (dying["mark"], dying["text"]) == (
        "⛔",
        "disk /dev/sda S1 on nas is getting worse fast: "
        "it has 8 reallocated sectors, 600 pending sectors (600 new this week)",
    )
    assert dying["metrics"] == {"reallocated_sectors": 8, "pending_sectors": 600, "cable_errors": 5}
    assert dying["counts"] == ["reallocated_sectors", "pending_sectors"]
    assert [found["mark"] for found in after(16, 8, 600)] == ["⛔"]
    assert [found["text"][24:] for found in after(18, 0, 0, cable=9)] == [
        "has 9 cable errors (4 new this week)"
    ]


def test_disks_keep_their_identities_when_their_letters_move(box):
    box.attach("sda", "ata-WDC_BAD")
    box.attach("sdb", "ata-WDC_GOOD")
    box.link("/dev/disk/by-id/scsi-SATA_WDC_GOOD", "../../sdb")
    box.smart(sda=passing("BAD", smart_status={"passed": False}), sdb=passing("GOOD"))
    before = box.look()
    box.write("/proc/sys/kernel/random/boot_id", "two")
    box.attach("sdb", "ata-WDC_BAD")
    box.attach("sdc", "ata-WDC_GOOD")
    box.link("/dev/disk/by-id/scsi-SATA_WDC_GOOD", "../../sdc")
    box.attach("sda", "scsi-0QEMU_QEMU_HARDDISK_new")
    box.smart(sda={"scsi_model_name": "QEMU HARDDISK"}, sdb=ASLEEP, sdc=passing("GOOD"))
    after = box.look()
    assert after.troubles() == ["⛔ disk /dev/sdb BAD on nas is failing, by its own account"]
    assert {found["id"] for found in after} - {found["id"] for found in before} == {
        "disk:scsi-0QEMU_QEMU_HARDDISK_new"
    }
    assert after.one("disk:ata-WDC_GOOD")["lasting"]
    assert box.look("--ignore", "BAD").troubles() == box.look("--ignore", "sdb").troubles() == []


def test_a_serial_that_is_missing_or_repeated(box):
    box.smart(sda=passing("0000"), sdb=passing("0000"), sdc=passing(""))
    ids = [f"smart:/dev/sd{letter}" for letter in "abc"]
    assert [found["id"] for found in box.look() if found["part"] == "smart"] == ids
    box.smart(sda=passing("0000"), sdb=ASLEEP, sdc=passing(""))
    assert [found["id"] for found in box.look() if found["part"] == "smart"] == ids
    box.write("/proc/sys/kernel/random/boot_id", "two")
    box.smart(sda=passing("0000"), sdb=passing("0000"), sdc={"scsi_model_name": "QEMU HARDDISK"})
    assert box.look().troubles() == []


def test_a_disk_that_cannot_be_read_is_said_to_be_unseen(box):
    box.attach("sdc", "usb-Odd_Bridge", bus="usb2")
    box.attach("sdf", "usb-Boot_Stick", bus="usb3")
    box.write("/sys/block/sdf/removable", "1")
    old = (
        "smartctl 6.5 2016-05-07\n=======> UNRECOGNIZED OPTION: json\nUse smartctl -h to get a usage summary"
    )
    box.smart(sda=refusal("/dev/sda: Unknown USB bridge [0x1234:0x5678]"), sdb=old, sdd=passing())
    assert box.look().troubles() == [
        "⚠ disk /dev/sda on nas gives no SMART data: /dev/sda: Unknown USB bridge [0x1234:0x5678]",
        "⚠ disk /dev/sdb on nas gives no SMART data: smartctl is older than 7.0",
        "⚠ disk /dev/sdc on nas gives no SMART data: smartctl does not know its USB bridge",
    ]
    scan = says("/dev/sdd -d sat\n/dev/sde -d sat")
    box.program(
        "smartctl",
        f'case "$*" in --scan) {scan} ;; *sdd) {HANG} ;; *) {says(json.dumps(passing("S2")))} ;; esac',
    )
    seen = box.look()
    assert seen.one("smart:S1")["unverified"] and seen.one("smart:S2")["mark"] == "OK"


def test_no_disk_is_asked_in_a_way_that_could_wake_it(box):
    box.attach("sda", "ata-WDC_1")
    box.attach("sdb", "scsi-35000")
    box.write("/sys/block/sdb/device/vendor", "SEAGATE ")
    scan = "\n".join(f"/dev/{name} -d scsi # x" for name in ("sda", "sdb", "da0", "da1"))
    box.program(
        "smartctl",
        f"""case "$*" in
        --scan) {says(scan)} ;;
        *"sat /dev/da0") {says(json.dumps(ASLEEP))}; exit 2 ;;
        *"sat /dev/da1") {says(json.dumps(refusal("Read Device Identity failed")))}; exit 2 ;;
        *) {says(json.dumps(passing("")))} ;;
        esac""",
    )
    assert box.look().lines("smart:/dev/da1") == ["OK disk /dev/da1 on nas passes SMART"]
    questions = [call for call in box.calls("smartctl") if call != "--scan"]
    assert all("-n standby" in call for call in questions)
    assert sorted(call.partition("-d ")[2] for call in questions) == [
        "sat /dev/da0",
        "sat /dev/da1",
        "sat /dev/sda",
        "scsi /dev/da1",
        "scsi /dev/sdb",
    ]
