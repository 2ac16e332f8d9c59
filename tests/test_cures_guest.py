"""Evidence, fixes and their proof on the real machine, for faults whose true cause is known."""

import json
from contextlib import contextmanager

import pytest

from support.bot import SAM, settle
from support.cures import QUESTION, answer, come_to_rest, offers, watch
from support.guest import SECONDS
from support.home import wait_for
from support.telegram import buttons_of

# A service that fails once /run/gallery.broken exists.
SERVICE = r"""
cat >'/run/systemd/system/{name}.service' <<'END'
[Service]
ExecStart=sh -c 'until [ -e /run/gallery.broken ]; do sleep 2; done; echo lost its database; sleep 3; exit 1'
END
systemctl daemon-reload
"""
ALLOWED = "/etc/sudoers.d/fix"
LEFT_OUT = "--ignore", "updates"  # under emulation, counting them takes longer than all the rest


@pytest.fixture
def lab(home, guest):
    guest.connect(home)
    home.ok("anna-record", "init")


@contextmanager
def broken(guest, faults, mend):
    try:
        guest.run(faults)
        yield
    finally:
        guest.run(f"set +e\n{mend}\nsystemctl reset-failed")


def diagnose_all(home):
    """The evidence of each fault, by the fault's words."""
    watch(home, SECONDS)
    listing = [line.split(maxsplit=3) for line in home.ok("anna-history", "evidence").splitlines()]
    return {fault: home.ok("anna-history", "evidence", offer) for offer, _, _, fault in listing}


def unexplained(evidence, causes):
    """The faults whose gathered evidence, without the alert's own words, lacks a line that explains them."""
    missing = {}
    for fault, lines in causes.items():
        texts = [
            text[text.index("## The machine's time") :] for words, text in evidence.items() if fault in words
        ]
        if not any(all(line in text for line in lines) for text in texts):
            missing[fault] = texts or list(evidence)
    return missing


def test_the_evidence_explains_failed_units_and_containers(home, guest, lab):
    guest.run("""
        mkdir -p /srv/data/photos && touch /srv/data/photos/index.db
        mkdir -p /tmp/site/DEBIAN /tmp/site/etc/nginx/conf.d
        for version in 1 2; do
          printf '%s\\n' 'Package: site' "Version: $version" 'Architecture: all' \\
            'Maintainer: Sam' 'Description: site' >/tmp/site/DEBIAN/control
          [ $version = 1 ] || echo 'http3_push on;' >/tmp/site/etc/nginx/conf.d/site.conf
          dpkg-deb --build -Znone /tmp/site /tmp/site$version.deb
        done
        dpkg --install /tmp/site1.deb
    """)
    home.ok("anna-add-check", "machine", "nas", "--ssh", "nas-root", *LEFT_OUT, seconds=SECONDS)
    watch(home, SECONDS)
    faults = """
        dpkg --install /tmp/site2.deb
        systemctl start nginx || true
        systemd-run --unit squatter busybox httpd -f -p 8096
        until ss -ltn | grep :8096; do sleep 1; done
        systemd-run --unit jellyfin --wait busybox httpd -f -p 8096 || true
        systemd-run --unit hog --wait -p MemoryMax=8M tail /dev/zero || true
        umount /srv/data
        docker run --name photos --network none -v /srv/data/photos:/photos tiny:1 \\
          cat /photos/index.db || true
        docker run -d --name sick --network none --stop-timeout 0 --health-cmd 'cat /ready' \\
          --health-retries 1 --health-interval 15s --health-timeout 10m tiny:1 sleep infinity
        until docker ps | grep unhealthy; do sleep 2; done
    """
    mend = """
        dpkg --purge site; systemctl stop squatter; docker rm -f photos sick
        rmdir /srv/data/photos; mount /srv/data; rm -r /srv/data/photos
    """
    with broken(guest, faults, mend):
        evidence = diagnose_all(home)
        (mount,) = (offer for offer in offers(home) if "mount" in offer["call"])
        assert mount["call"] == "/usr/bin/mount -- /srv/data"
    causes = {
        "nginx.service": ['unknown directive "http3_push"', "upgrade site:all 1 2"],
        "jellyfin.service": ["Address already in use", ':8096 *:* users:(("busybox"'],
        "hog.service": ["Memory cgroup out of memory: Killed process"],
        "container photos": ["can't open '/photos/index.db'", "/srv/data is not mounted"],
        "container sick": ["can't open '/ready'"],
        "/srv/data": ["Deactivated successfully", "LABEL=data /srv/data ext4"],
        "memory": ["(tail)"],
    }
    assert not (missing := unexplained(evidence, causes)), str(missing)


def test_the_evidence_explains_faults_of_storage(home, guest, lab):
    home.ok("anna-add-check", "machine", "nas", "--ssh", "nas", *LEFT_OUT, seconds=SECONDS)
    watch(home, SECONDS)
    faults = """
        mkdir /srv/fast/log && fallocate -l 250M /srv/fast/log/debug.log
        echo 'a bad block' >/sys/fs/ext4/vdb/trigger_fs_error
        mdadm /dev/md0 --fail /dev/disk/by-id/*_sata1
        zpool offline -f tank /dev/disk/by-id/*_zfs1
    """
    mend = """
        rm -r /srv/fast/log
        umount /srv/data; e2fsck -fy /dev/vdb; mount /srv/data
        mdadm /dev/md0 --remove failed --add /dev/disk/by-id/*_sata1; mdadm --wait /dev/md0
        zpool clear tank; zpool online tank /dev/disk/by-id/*_zfs1; zpool wait tank
    """
    warning = {"path": "/machine/peripheral/nvme", "property": "smart_critical_warning"}
    with broken(guest, faults, mend):
        guest.monitor("qom-set", **warning, value=4)
        try:
            evidence = diagnose_all(home)
        finally:
            guest.monitor("qom-set", **warning, value=0)
    causes = {
        "/srv/fast": [" /srv/fast/log/debug.log"],
        "/srv/data": ["EXT4-fs error (device vdb)", "a bad block"],
        "md0": ["Disk failure on sd", "state:faulty"],
        "tank": ["zfs1 FAULTED"],
        "nvme0": ["NVM subsystem reliability has been degraded"],
    }
    assert not (missing := unexplained(evidence, causes)), str(missing)
    assert offers(home) == []  # the journal is not what fills /srv/fast


def test_a_unit_fails_and_one_tap_cures_it(home, guest, lab, telegram, model):
    unit = r"photo\x2dgallery.service"

    def break_it(for_good=False):
        guest.run(f"systemctl start '{unit}'; touch /run/gallery.broken")
        guest.wait_until(f"systemctl is-failed '{unit}'")
        if not for_good:
            guest.run("rm /run/gallery.broken")
        del telegram.sent[:]
        watch(home, SECONDS)

    def tap():
        telegram.press("Fix")
        settle(home, telegram)
        come_to_rest(home, SECONDS)

    home.ok("anna-add-check", "units", "nas", "--ssh", "nas", seconds=SECONDS)
    home.configure(bot={"allow_from": [SAM]})
    home.start("anna-tg-direct")
    wait_for(lambda: any(method == "getUpdates" for method, _ in telegram.calls))
    model.script[QUESTION] = [answer("It lost its database.", "lost its database", fix="restart-unit")]
    mend = f"systemctl stop '{unit}'; rm {ALLOWED} /run/gallery.broken /run/systemd/system/photo*"
    # sam may restart it, but only with a password.
    setup = SERVICE.format(name=unit.removesuffix(".service")) + f"echo 'sam ALL=(ALL) ALL' >{ALLOWED}"
    with broken(guest, setup, mend):
        break_it()
        assert list(buttons_of(telegram.sent[1])) == ["Ask Anna"]
        guest.run(f"cat >>{ALLOWED} <<'END'\n{telegram.texts[1].splitlines()[-1]}\nEND\nvisudo -cf {ALLOWED}")
        guest.run(f"systemctl start '{unit}'")
        watch(home, SECONDS)

        del model.requests[:]
        break_it()
        assert "The model's guess at the cause: It lost its database." in telegram.texts[1]
        tap()
        watch(home, SECONDS)
        assert [text[0] for text in telegram.texts] == ["⛔", "A", "✅"] and "Cured" in telegram.texts[2]
        assert guest.run(f"systemctl is-active '{unit}'") == "active\n"
        (request,) = model.requests
        assert len(json.dumps(request)) <= 24_000

        break_it(for_good=True)
        assert "That cured it on" in telegram.texts[1] and len(model.requests) == 1
        tap()
        assert telegram.texts[2].startswith("⛔ The fix did not help")


def test_the_other_fixes_cure_their_faults(home, guest, lab):
    home.ok("anna-add-check", "machine", "nas", "--ssh", "nas-root", *LEFT_OUT, seconds=SECONDS)
    watch(home, SECONDS)
    with broken(guest, "umount /srv/raid; docker kill web", "mount -a; docker start web"):
        watch(home, SECONDS)
        waiting = offers(home)
        assert sorted(offer["call"] for offer in waiting) == [
            "/usr/bin/docker restart -- web",
            "/usr/bin/mount -- /srv/raid",
        ]
        for fix in [home.start("anna-approve", offer["id"]) for offer in waiting]:
            assert "✅ Cured" in fix.communicate(timeout=SECONDS)[0]
        assert (
            guest.run("docker ps --format '{{.Names}}'; mountpoint /srv/raid")
            == "web\n/srv/raid is a mountpoint\n"
        )
