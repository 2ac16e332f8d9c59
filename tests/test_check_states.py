"""Every state that a ready-made check's tool can report, and the verdict on it."""

import json
import os
import ssl
import subprocess
import time
from datetime import datetime, timedelta
from http.server import BaseHTTPRequestHandler

import pytest

from support.home import ROOT, need, wait_for
from support.ntfy import free_port, is_listening
from support.server import Server
from support.sshd import HOST, Sshd


def check(home, kind, *args, **options):
    return home.ok(ROOT / "lib/checks" / kind, *args, **options).splitlines()


# zfs. The layouts are those of zpool-status(8).


def pool(devices="\t    sdb     ONLINE       0     0     0", head="", errors="No known data errors"):
    return f"""  pool: tank
 state: ONLINE
{head}
config:

\tNAME        STATE     READ WRITE CKSUM
\ttank        ONLINE       0     0     0
\t  mirror-0  ONLINE       0     0     0
\t    sda     ONLINE       0     0     0
{devices}

errors: {errors}
"""


def scrub(repaired, errors):
    return f"  scan: scrub repaired {repaired} in 00:10:01 with {errors} errors on Sun Nov  8 00:34:02 2026"


POOLS = {
    "whole": (pool(head=scrub("0B", 0)), "OK"),
    "a member is unavailable": (pool("\t    sdb     UNAVAIL      0     0     0"), "⛔"),
    "a member was removed": (pool("\t    sdb     REMOVED      0     0     0"), "⛔"),
    "a member is offline": (pool("\t    sdb     OFFLINE      0     0     0"), "⛔"),
    "a faulted cache": (pool("\tcache\n\t  nvme0n1   FAULTED      0     0     0  corrupted data"), "⚠"),
    "a faulted log": (pool("\tlogs\n\t  nvme0n1   FAULTED      0     0     0"), "⛔"),
    "a spare in use": (pool("\tspares\n\t  sdc       INUSE     currently in use"), "⚠"),
    "a scrub that repaired": (pool(head=scrub("128K", 0)), "⚠"),
    "a scrub that could not": (pool(head=scrub("0B", 3)), "⛔"),
    "resilvering": (pool(head="  scan: resilver in progress since Sun Nov  8 00:24:01 2026"), "⚠"),
    "features not enabled": (pool(head="status: Some supported features are not enabled on the pool."), "OK"),
    "errata": (pool(head="status: Errata #4 detected."), "⚠"),
}


@pytest.mark.parametrize("state", POOLS)
def test_an_online_pool(home, state):
    status, mark = POOLS[state]
    home.write("list", "tank\tONLINE\t41%\n")
    home.write("status", status)
    home.executable(home.programs / "zpool", 'cat "$1"')
    assert [line.split()[0] for line in check(home, "zfs")] == [mark]


@pytest.mark.parametrize("health", ["DEGRADED", "FAULTED", "OFFLINE", "REMOVED", "UNAVAIL", "SUSPENDED"])
def test_a_pool_that_is_not_online(home, health):
    home.executable(home.programs / "zpool", f"printf 'tank\\t{health}\\t-\\n'")
    assert check(home, "zfs") == [f"⛔ pool tank is {health}"]


@pytest.mark.parametrize(
    ("kind", "program", "complaint", "mark"),
    [
        ("zfs", "zpool", "The ZFS modules are not loaded.", "⛔"),
        ("zfs", "zpool", "Permission denied the ZFS utilities must be run as root.", "⚠"),
        ("containers", "docker", "Cannot connect to the Docker daemon at unix:///run/docker.sock.", "⛔"),
        (
            "containers",
            "docker",
            "permission denied while trying to connect to the Docker daemon socket",
            "⚠",
        ),
        ("host", "ping", "ping: connect: Network is unreachable", "⛔"),
    ],
)
def test_a_dead_service_is_a_fault_and_one_that_we_may_not_ask_is_unverified(
    home, kind, program, complaint, mark
):
    home.executable(home.programs / program, f"echo '{complaint}' >&2; exit 2")
    (line,) = check(home, kind, *(["127.0.0.1"] if kind == "host" else []), env={"ANNA_SECTION": "x"})
    found = json.loads(line)
    assert (found["mark"], found.get("unverified", False)) == (mark, mark == "⚠")


# containers


@pytest.mark.parametrize(
    ("status", "mark"),
    [
        ("Up 3 hours", "OK"),
        ("Up 3 hours (healthy)", "OK"),
        ("Up 3 hours (unhealthy)", "⛔"),
        ("Up 3 hours (Paused)", "⛔"),
        ("Restarting (1) 4 seconds ago", "⛔"),
        ("Exited (0) 2 days ago", "⛔"),
        ("Created", "⛔"),
        ("Dead", "⛔"),
        ("Removal In Progress", "⚠"),
    ],
)
def test_a_container_that_must_run(home, status, mark):
    home.executable(home.programs / "docker", f"echo 'web {status}'")
    assert [line.split()[0] for line in check(home, "containers", "web")] == [mark]


def test_a_container_that_has_just_started_at_every_look_is_in_a_crash_loop(home):
    home.executable(home.programs / "docker", "echo 'web Up 12 seconds (health: starting)'")
    looks = [datetime(2026, 11, 5, 9) + timedelta(minutes=15 * number) for number in range(5)]
    lines = [check(home, "containers", at=look)[0] for look in looks]
    assert [line[0] for line in lines] == ["O", "O", "O", "⛔", "⛔"] and "crash loop" in lines[-1]


# backup-age


def age(folder, hours):
    for file in folder.rglob("*") if folder.is_dir() else [folder]:
        os.utime(file, (time.time() - hours * 3600,) * 2)


def test_a_fresh_empty_dump_is_no_backup(home):
    age(home.write("dumps/old.sql", "rows"), 9 * 24)
    home.write("dumps/new.sql", "")
    (line,) = check(home, "backup-age", "~/dumps")
    assert line.startswith("⛔") and line.endswith("is 216 h old, and the newer new.sql is empty")


@pytest.mark.parametrize("program", ["restic", "borg"])
def test_a_repository_is_as_old_as_its_last_whole_backup(home, program):
    home.use(program)
    home.write("data/file", "words")
    env = {"RESTIC_PASSWORD": "for a test", "RESTIC_REPOSITORY": "repository"}
    if program == "restic":
        home.ok("restic", "init", env=env)
        home.ok("restic", "backup", "data", env=env)
    else:
        home.ok("borg", "init", "--encryption=none", "repository")
        home.ok("borg", "create", "repository::one", "data")
    assert check(home, "backup-age", "~/repository")[0].startswith("OK")
    age(home.path / "repository", 50)
    for left_by_a_killed_run in "locks/1a2b", "lock.roster", "data/00/00ff":
        home.write(f"repository/{left_by_a_killed_run}", "new")
    assert check(home, "backup-age", "~/repository") == [
        f"⛔ the backup at {home.path}/repository is 50 h old"
    ]


def test_backup_age_over_a_real_ssh(home):
    age(home.write("it's here/dump", "rows"), 3)
    link = Sshd(home, home)
    link.start()
    try:
        (line,) = check(home, "backup-age", "~/it's here", "--ssh", HOST)
    finally:
        link.stop()
    assert line == f"OK the backup at {home.path}/it's here on {HOST} is 3 h old"


# url and cert


class Page(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.headers)
        if self.path == "/flaky" and len(self.server.asked) == 1:
            return
        status, headers, body = 200, {"Content-Type": "text/html; charset=ISO-8859-1"}, "Übersicht"
        if "Python-urllib" in self.headers["User-Agent"]:
            status = 403
        elif self.path == "/moved" or (self.path == "/cookie" and not self.headers["Cookie"]):
            status, headers = 302, {"Location": self.path.replace("moved", ""), "Set-Cookie": "seen=1"}
        elif self.path.startswith("/to/"):
            status, headers = 302, {"Location": self.path.removeprefix("/to/")}
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body.encode("latin-1"))

    def log_message(self, *_):
        pass


class Site(Server):
    def __init__(self):
        super().__init__()
        self.RequestHandlerClass, self.asked = Page, []


@pytest.mark.parametrize(
    ("path", "options"),
    [
        ("/", []),
        ("/", ["--text", "Übersicht"]),
        ("/moved", ["--status", "302"]),
        ("/cookie", []),
        ("/flaky", []),
    ],
)
def test_a_site_that_opens_in_a_browser_is_up(home, path, options):
    with Site() as site:
        assert check(home, "url", site.url + path, *options)[0].startswith("OK")


def test_a_secret_header_goes_only_to_the_addresses_own_server(home):
    home.write(home.secrets / "wiki", "\ufeffX-Api-Key: open-sesame\r\n")
    with Site() as site, Site() as other:
        assert check(home, "url", f"{site.url}/to/{other.url}/", "--header-file", "wiki")[0].startswith("OK")
    assert (site.asked[0]["X-Api-Key"], other.asked[0]["X-Api-Key"]) == ("open-sesame", None)


def certificate(home, name, days, *options):
    request = ["req", "-x509", "-newkey", "ed25519", "-nodes", "-days", str(days), "-subj", f"/CN={name}"]
    home.ok(need("openssl"), *request, "-keyout", f"{name}.key", "-out", f"{name}.pem", *options)
    return (home.path / f"{name}.pem").read_text()


@pytest.mark.parametrize(
    ("issuer_days", "own_days", "start"), [(3, 90, "⛔ the issuer of the certificate"), (300, 6, "OK")]
)
def test_the_whole_chain_counts_and_a_short_life_is_no_fault(home, issuer_days, own_days, start):
    certificate(home, "root", 3650)
    issuer = certificate(home, "issuer", issuer_days, "-CA", "root.pem", "-CAkey", "root.key")
    signing = ["-CA", "issuer.pem", "-CAkey", "issuer.key", "-addext", "subjectAltName=IP:127.0.0.1"]
    chain = home.write("chain.pem", certificate(home, "own", own_days, *signing) + issuer)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(chain, home.path / "own.key")
    site = Site()
    site.socket = context.wrap_socket(site.socket, server_side=True)
    with site:
        (line,) = check(home, "cert", "127.0.0.1", site.server_port, env={"SSL_CERT_FILE": "root.pem"})
    assert line.startswith(start)


# ups


@pytest.mark.slow
def test_a_ups_under_real_nut(home):
    home.use("upsc")
    folder, port, user = home.base / "nut", free_port(), home.ok("id", "-un").strip()
    home.write(folder / "ups.conf", "[rack]\ndriver = dummy-ups\nport = rack.seq\npollinterval = 1\n")
    home.write(folder / "upsd.conf", f"LISTEN 127.0.0.1 {port}\n")
    home.write(folder / "upsd.users", "")
    readings = home.write(folder / "rack.seq", "ups.status: OL\nbattery.charge: 100\nbattery.runtime: 1800\n")
    env = {name: str(folder) for name in ("NUT_CONFPATH", "NUT_STATEPATH", "NUT_ALTPIDPATH")}
    name, quiet = f"rack@127.0.0.1:{port}", {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}

    def look():
        return json.loads(check(home, "ups", name, env={"ANNA_SECTION": "power"})[0])

    assert look()["text"].endswith("is not being watched: Connection failure: Connection refused")
    home.start(need("dummy-ups"), "-a", "rack", "-F", "-u", user, env=env, **quiet)
    wait_for(lambda: list(folder.glob("dummy-ups-rack")))
    home.start(need("upsd"), "-F", "-u", user, env=env, **quiet)
    wait_for(lambda: is_listening(port) and look()["mark"] == "OK")
    assert look()["metrics"] == {"charge_percent": 100, "runtime_s": 1800}
    readings.write_text("ups.status: OB LB\nbattery.charge: 9\nbattery.runtime: 120\n")
    wait_for(lambda: "2 min left" in look()["text"])
    assert (look()["mark"], look()["urgent"]) == ("⛔", True)
    assert "is on battery and has a low battery, 9% charged" in look()["text"]


@pytest.mark.parametrize(
    ("mark", "statuses"),
    [
        ("OK", ["OL", "OL CHRG", "OL TRIM", "OL BOOST"]),
        ("⚠", ["OL BYPASS", "OB CAL", "OL HB"]),
        ("⛔", ["OB DISCHRG", "OL RB", "OL OVER", "OFF", "FSD OB", "ALARM OL", "OL LB"]),
    ],
)
def test_each_word_of_a_ups_status(home, mark, statuses):
    for status in statuses:
        home.executable(home.programs / "upsc", f"echo 'ups.status: {status}'")
        assert check(home, "ups", "rack")[0].startswith(mark), status
