"""anna-add-check, and each ready-made check on good, bad and missing input."""

import os
import shutil
import socket
import ssl
import subprocess
import time

import pytest

from support.checks import section
from support.home import ROOT, need
from support.server import Server
from support.sshd import HOST, Sshd

KINDS = ["backup-age", "cert", "containers", "host", "machine", "units", "ups", "url", "zfs"]


def check(home, kind, *args, **options):
    return home.ok(ROOT / "lib/checks" / kind, *args, **options).splitlines()


def cannot(home, kind, *args, **options):
    return home.refused(ROOT / "lib/checks" / kind, *args, **options)


@pytest.fixture
def bare(home):
    """An environment in which only Python and the test's own programs are found."""
    (home.programs / "python3").symlink_to(shutil.which("python3", path=home.env["PATH"]))
    return {"PATH": str(home.programs)}


@pytest.fixture
def closed_port():
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


class Site(Server):
    def answer(self, path, *_):
        return None if path == "/drop" else (int(path[1:] or 200), "Welcome, café".encode())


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
        (["host", "a"], "see anna-add-check host"),
        (["host", "a", "127.0.0.1:22"], "then a space and a port"),
        (["cert", "a", "127.0.0.1", "70000"], "65535"),
        (["url", "a", "file:///etc/hostname"], "http://"),
        (["url", "a", "http://127.0.0.1:1/?token=" + "gh" + "p_" + "Zx81" * 9], "secret"),
    ]:
        assert why in home.refused("anna-add-check", *args)
    assert "headless" in home.refused("anna-add-check", "backup-age", "a", "/x", env={"ANNA_HEADLESS": "1"})
    assert list(mine.parent.iterdir()) == [mine]


def test_host_on_a_port(home, closed_port):
    with Site() as site:
        assert check(home, "host", "127.0.0.1", site.server_port)[0].startswith("OK 127.0.0.1 port")
    assert check(home, "host", "127.0.0.1", closed_port) == [
        f"⛔ 127.0.0.1 port {closed_port} does not answer: Connection refused"
    ]


def test_host_by_the_exit_statuses_of_ping(home, bare):
    assert "cannot run ping" in cannot(home, "host", "127.0.0.1", env=bare)
    for status, line in (0, "OK 127.0.0.1 answers"), (1, "⛔ 127.0.0.1 does not answer: no reply to ping"):
        home.executable(home.programs / "ping", f"exit {status}")
        assert check(home, "host", "127.0.0.1") == [line]
    home.executable(home.programs / "ping", "echo 'ping: socket: Operation not permitted' >&2; exit 2")
    assert "not permitted" in cannot(home, "host", "127.0.0.1")


@pytest.mark.slow
def test_url(home, closed_port):
    with Site() as site:
        for path, options, mark, words in [
            ("", ["--text", "café"], "OK", "answers 200"),
            ("/401", ["--status", "401"], "OK", "answers 401"),
            ("/503", [], "⛔", "wrong status, 503"),
            ("", ["--text", "Goodbye"], "⛔", "without the words"),
            ("/drop", [], "⛔", "does not answer"),
        ]:
            (line,) = check(home, "url", site.url + path, *options)
            assert line.startswith(mark) and words in line
    assert "does not answer" in check(home, "url", f"http://127.0.0.1:{closed_port}")[0]


@pytest.mark.slow
def test_cert_through_its_life(home, closed_port):
    key, cert = home.base / "key.pem", home.base / "cert.pem"
    request = "req -x509 -newkey ed25519 -nodes -days 30 -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([need("openssl"), *request.split(), "-keyout", key, "-out", cert], capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(cert, key)
    site = Site()
    site.socket = context.wrap_socket(site.socket, server_side=True)

    def verdict(*options, days=0, trusted=True):
        env = home.clock_env("2026-01-01") | {"FAKETIME": f"+{days}d"}
        env |= {"SSL_CERT_FILE": str(cert)} if trusted else {}
        (line,) = check(home, "cert", "127.0.0.1", site.server_port, *options, env=env)
        return line.replace(f" the certificate of 127.0.0.1 port {site.server_port}", "")

    with site:
        assert verdict() == verdict("--insecure", trusted=False) == "OK expires in 29 day(s)"
        assert verdict(days=15) == "⚠ expires in 14 day(s)"
        assert verdict(days=25) == "⛔ expires in 4 day(s)"
        assert (
            verdict(days=31) == verdict("--insecure", days=31) == "⛔ is not valid: certificate has expired"
        )
        assert verdict(trusted=False).startswith("⛔ is not valid: self")
        url = site.url.replace("http", "https")
        assert [check(home, "url", url, *flag)[0][0] for flag in ([], ["--insecure"])] == ["⛔", "O"]
    assert check(home, "cert", "127.0.0.1", closed_port)[0].endswith("Connection refused (unverified)")


def test_units_under_a_real_systemd(home, systemd):
    assert check(home, "units", "--user", "basic.target") == [
        "OK no unit has failed",
        "OK basic.target is active",
    ]
    home.run("systemd-run", "--user", "--wait", "--unit=doomed", "false")
    assert check(home, "units", "doomed", "--user", "absent") == [
        "⛔ doomed.service has failed",
        "⛔ absent is inactive",
    ]
    systemd.power_off()
    assert "bus" in cannot(home, "units", "--user")


# The layouts are those of zpool-list(8) and zpool-status(8).
STATUS = """  pool: tank
 state: ONLINE
config:

\tNAME        STATE     READ WRITE CKSUM
\ttank        ONLINE       0     0     0
\t  mirror-0  ONLINE       0     0     0
\t    sda     ONLINE       0     0 {}
\tspares
\t  sdc       AVAIL

errors: {}
"""
CLEAN = STATUS.format("0", "No known data errors")


@pytest.mark.parametrize(
    ("row", "status", "line"),
    [
        ("tank\tONLINE\t41%", CLEAN, "OK pool tank is ONLINE, 41% full"),
        ("tank\tONLINE\t80%", CLEAN, "⚠ pool tank is ONLINE, 80% full"),
        ("tank\tONLINE\t95%", CLEAN, "⛔ pool tank is 95% full"),
        ("tank\tDEGRADED\t41%", "", "⛔ pool tank is DEGRADED"),
        ("tank\tUNAVAIL\t-", "", "⛔ pool tank is UNAVAIL"),
        (
            "tank\tONLINE\t41%",
            STATUS.format("1.2K", "No known data errors"),
            "⚠ pool tank counts errors on sda",
        ),
        ("tank\tONLINE\t41%", STATUS.format("0", "4 data errors, use '-v'"), "⛔ pool tank has data errors"),
        ("", "", "⛔ no pool is imported"),
    ],
)
def test_zfs(home, row, status, line):
    home.write("list", row and f"{row}\n")
    home.write("status", status)
    home.executable(home.programs / "zpool", 'cat "$1"')
    (found,) = check(home, "zfs")
    assert found.startswith(line)


def test_containers(home):
    rows = ["web Up 3 hours (healthy)", "job Exited (0) 2 days ago", "new Up 1 second (health: starting)"]
    listing = home.write("listing", "\n".join(rows))
    for program in "docker", "podman":
        home.executable(home.programs / program, "cat listing")
    assert check(home, "containers", "--podman") == ["OK 2 container(s) running"]
    assert check(home, "containers", "web", "job", "gone") == [
        "⛔ container job exited with status 0",
        "⛔ container gone is missing",
    ]
    listing.write_text(
        "a Up 2 days (unhealthy)\nb Restarting (1) 5 seconds ago\nc Exited (137) About an hour ago\n"
    )
    assert check(home, "containers") == [
        "⛔ container a is unhealthy",
        "⛔ container b is restarting",
        "⛔ container c exited with status 137",
    ]


@pytest.mark.parametrize(
    ("kind", "program", "args", "line"),
    [
        ("zfs", "zpool", ["tank"], "⛔ pool tank on nas is not imported"),
        ("units", "systemctl", [], "OK no unit on nas has failed"),
        ("containers", "docker", [], "⚠ 0 container(s) running on nas"),
    ],
)
def test_a_missing_tool_is_unverified_and_another_host_is_asked_over_ssh(
    home, bare, kind, program, args, line
):
    assert f"cannot run {program}" in cannot(home, kind, env=bare)
    home.executable(home.programs / program, "")
    past_options = 'while [ "$1" != -- ]; do shift; done'
    home.executable(
        home.programs / "ssh",
        past_options + '; [ "$2" = nas ] && eval "$3" || { echo refused >&2; exit 255; }',
    )
    assert check(home, kind, *args, "--ssh", "nas") == [line]
    assert "refused" in cannot(home, kind, "--ssh", "other")


def test_a_command_arrives_whole_through_a_real_ssh(home):
    home.executable(home.programs / "docker", '[ "$4" = "{{.Names}} {{.Status}}" ] && echo web Dead')
    link = Sshd(home, home)
    assert "Connection refused" in cannot(home, "containers", "--ssh", HOST)
    link.start()
    try:
        assert check(home, "containers", "--ssh", HOST) == [f"⛔ container web on {HOST} is dead"]
    finally:
        link.stop()


def test_backup_age(home):
    folder = home.path / "backups"
    assert check(home, "backup-age", "~/backups") == [f"⛔ there is no backup at {folder}"]
    (folder / "empty").mkdir(parents=True)
    assert check(home, "backup-age", folder) == [f"⛔ there is no backup at {folder}"]
    for name, hours, start in ("old", 30, "⛔"), ("deep/new", 3, "OK"), ("future", -48, "⚠"):
        os.utime(home.write(folder / name, "data"), (time.time() - hours * 3600,) * 2)
        (line,) = check(home, "backup-age", folder)
        assert line.startswith(start) and line.endswith(f"is {hours} h old" if hours > 0 else "(unverified)")
