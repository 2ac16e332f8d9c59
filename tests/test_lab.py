"""anna lab: listing, changing and finding checks."""

import json
import shlex

import pytest

from support.checks import disk_at, json_lines, section, write_check
from support.home import ROOT
from support.ntfy import free_port
from support.server import Server


@pytest.fixture
def home(home):
    disk_at(home, 41)
    return home


def ready_made(home, name, kind, args, head=""):
    call = f'exec "${{ANNA_CHECKS:?try it with: anna-checks {name}}}/{kind}" {args}'
    return home.executable(home.record / "checks" / name, head + call)


def listed(home):
    return {check["name"]: check for check in json_lines(home.ok("anna-lab", "list", "--json"))}


def last_commit(home):
    return home.git("log", "-1", "--format=%s", "--name-status", "--no-renames").split()


class Site(Server):
    status = 200

    def answer(self, path, *_):
        return int(path[1:] or self.status), b"Welcome"


@pytest.mark.slow
def test_the_tree_and_a_rename_that_keeps_the_past_and_the_fault(home, telegram):
    assert "anna lab find" in home.ok("anna", "lab")
    write_check(home, "router", "OK fine")
    home.executable(home.record / "checks/proxy", "# needs: router\necho ⛔ it has exited")
    home.executable(home.record / "checks/wiki", "# needs: proxy, router\necho OK fine")
    assert {check["mark"] for check in listed(home).values()} == {"?"}
    for minute in "00", "10":
        home.now = f"2026-11-05 08:{minute}"
        home.ok("anna-watch")
    home.ok("anna-lab", "rename", "proxy", "traefik")
    home.now = "2026-11-05 08:20"
    home.ok("anna-watch")
    assert home.ok("anna", "lab").splitlines() == [
        "OK router        100%  your own",
        "⛔   traefik       0%  your own",
        "OK     wiki      100%  your own  (needs traefik, router)",
    ]
    assert "traefik  it has exited" in home.ok("anna-history", "faults", "traefik")
    home.ok("anna-lab", "remove", "traefik")
    home.now = "2026-11-05 08:30"
    home.ok("anna-watch")
    assert listed(home)["wiki"]["needs"] == ["router"]
    assert [text for text in telegram.texts if "exited" in text] == ["⛔ proxy: it has exited"]
    assert home.git("status", "--porcelain", "checks/wiki", "checks/traefik", "checks/proxy") == ""


def test_edit_adds_options_or_replaces_the_arguments(home):
    write_check(home, "router", "OK fine")
    with Site() as site:
        home.ok("anna-add-check", "url", "wiki", site.url, "--text", "Hello", "--needs", "router")
        for words, args in [
            (["--text=Welcome", "--insecure"], [site.url, "--text", "Welcome", "--insecure"]),
            ([f"{site.url}/401", "--status", "401"], [f"{site.url}/401", "--status", "401"]),
        ]:
            assert "\nOK " in home.ok("anna-lab", "edit", "wiki", *words)
            assert listed(home)["wiki"].items() >= {"args": args, "needs": ["router"]}.items()
    home.ok("anna-lab", "edit", "wiki", "--needs", "", "--every", "10min")
    assert listed(home)["wiki"].items() >= {"args": args, "needs": [], "every": 600}.items()
    assert last_commit(home) == ["Change", "the", "check", "wiki", "M", "checks/wiki"]


def test_an_edited_check_stays_on_its_machine(home):
    home.executable(home.programs / "ssh", "echo 'Permission denied (publickey).' >&2; exit 255")
    ready_made(home, "nas", "machine", "--ssh nas --ignore updates")
    ready_made(home, "pool", "zfs", "tank --ssh nas")
    home.ok("anna-lab", "edit", "nas", "--ignore", "/mnt/it's $usb", "updates")
    home.ok("anna-lab", "edit", "pool", "vault")
    assert [check["args"] for check in listed(home).values()] == [
        ["--ssh", "nas", "--ignore", "/mnt/it's $usb", "updates"],
        ["vault", "--ssh", "nas"],
    ]


def test_a_refusal_changes_nothing(home):
    ready_made(home, "dump", "backup-age", "/x", "# needs: mine\n")
    write_check(home, "mine", "OK fine")
    (home.record / "checks/nix").symlink_to(home.executable("module/nix", "# needs: dump\necho OK"))
    home.write(".config/anna/installed.json", json.dumps({"files": {"~/anna-record/checks/nix": ""}}))
    before = {file: file.read_bytes() for file in home.record.glob("checks/*")}
    for words, why in [
        ("edit mine --needs dump", "circle"),
        ("edit mine --needs nothing", "no such check"),
        ("edit mine --hours 3", "script of your own"),
        ("edit dump --hours many", "--hours"),
        ("edit dump --every 1s", "SPAN"),
        ("edit dump", "give list"),
        ("edit nix --every 1h", "services.anna.checks.nix"),
        ("remove nix", "services.anna.checks.nix"),
        ("rename dump other", "services.anna.checks.nix"),
        ("remove ../checks/mine", "no check"),
        ("remove disk", "no check"),
        ("rename mine dump", "exists"),
        ("rename mine ../up", "cannot be"),
        ("rename mine clock", "cannot be"),
    ]:
        assert why in home.refused("anna-lab", *words.split()), words
    assert "bot role" in home.refused("anna-lab", "remove", "mine", env={"ANNA_ROLE": "bot"})
    assert {file: file.read_bytes() for file in home.record.glob("checks/*")} == before


SSH_CONFIG = """\ufeff# my machines\r
Include conf.d/*\r
host NAS storage\r
  HostName=10.0.0.5\r
Host *.example.org !bad\r
  User git\r
Host github.com work-hub\r
  HostName github.com\r
Host forge\r
  User git\r
Host "pve.lan"  # the hypervisor\r
Match host pve.lan\r
  User git\r
Host disk\r
Host watched-alias\r
  HostName dock.lan\r
Host -oProxyCommand=x\r
"""


def test_machines_are_found_in_the_ssh_config(home):
    home.executable(home.programs / "ssh", "exit 255")
    home.write(".ssh/config", SSH_CONFIG)
    home.write(".ssh/conf.d/pi", "Host pi\nInclude config")
    ready_made(home, "dock", "machine", "--ssh root@dock")
    assert home.ok("anna-lab", "find").splitlines() == [
        "anna add-check machine pi --ssh pi",
        "anna add-check machine nas --ssh NAS",
        "anna add-check machine pve --ssh pve.lan",
        "anna add-check machine disk-host --ssh disk",
    ]


def lab_with(home, containers):
    """A copy of Anna whose machine `dock`, on loopback, has these containers."""
    copy = home.base / "anna"
    home.ok("mkdir", copy)
    home.ok("cp", "-r", ROOT / "bin", ROOT / "lib", copy)
    plain = {"engine": "docker", "image": "x", "ports": [], "labels": {}}
    lines = [shlex.quote(json.dumps(plain | fields | {"name": name})) for name, fields in containers.items()]
    home.executable(copy / "lib/checks/containers", f"printf '%s\\n' {' '.join(lines)}")
    home.executable(home.programs / "ssh", "echo hostname 127.0.0.1")
    ready_made(home, "dock", "machine", "--ssh dock")
    return copy / "bin/anna-lab"


def router(rule, **more):
    return {
        "labels": {f"traefik.http.routers.a.{key}": value for key, value in (more | {"rule": rule}).items()}
    }


def test_sites_are_proposed_from_ports_and_labels(home):
    containers = {
        "proxy": {"image": "traefik:3", "ports": ["0.0.0.0:8080->80/tcp", "[::]:8080->80/tcp"]},
        "wiki": router("Host(`wiki.lan`) || Host(`w.lan`)", entrypoints="websecure"),
        "api": router("Host(`apps.lan`) && PathPrefix(`/api/`) && !Path(`/api/x`)"),
        "photos": router('Host("photos.lan")', **{"tls.certresolver": "le"})
        | {"ports": ["0.0.0.0:1->1/tcp"]},
        "odd": router("Host(`$(reboot)`) || HostRegexp(`.+`)"),
        "off": {"labels": router("Host(`off.lan`)")["labels"] | {"traefik.enable": "False"}},
        "shop": {"labels": {"caddy": "*.lan, shop.lan", "caddy.reverse_proxy": "{{upstreams 80}}"}},
        "two": {"labels": {"caddy_0": "http://one.lan", "caddy_1": "two.lan:8443"}},
        "db": {"ports": ["0.0.0.0:5432->5432/tcp", "9000/tcp", "0.0.0.0:53->53/udp"]},
        "disk": {"ports": ["10.0.0.7:9443->9443/tcp"]},
        "known": {"ports": [":::3000->3000/tcp"]},
    }
    lab = lab_with(home, containers)
    ready_made(home, "grafana", "url", "http://dock.lan:3000/health")
    proposed = [line.removeprefix("anna add-check ") for line in home.ok(lab, "find").splitlines()]
    assert [line.removesuffix(" --needs dock") for line in proposed if line.endswith(" --needs dock")] == [
        "host proxy 127.0.0.1 8080",
        "url wiki https://wiki.lan",
        "url api http://apps.lan:8080/api",
        "url photos https://photos.lan",
        "url shop https://shop.lan",
        "url one http://one.lan:8080",
        "url two https://two.lan:8443",
        "host db 127.0.0.1 5432",
        "url disk-dock https://10.0.0.7:9443 --insecure",
    ]


@pytest.mark.slow
def test_find_adds_only_what_answers_and_nothing_twice(home):
    with Site() as wiki, Site() as login, Site() as api, Site() as broken:
        login.status, api.status, broken.status = 401, 404, 502
        ports = {"wiki": wiki, "login": login, "api": api, "broken": broken}
        ports = {name: site.server_port for name, site in ports.items()} | {"closed": free_port()}
        lab = lab_with(home, {name: {"ports": [f"0.0.0.0:{port}->80/tcp"]} for name, port in ports.items()})
        said = home.ok(lab, "find", "--add")
        assert "[5/5]" in said and "left out broken" in said and "Added 3 checks" in said
        assert [section(home, name)[0][:2] for name in ("wiki", "login", "api")] == ["OK"] * 3
    kinds = {name: (check["kind"], check["needs"]) for name, check in listed(home).items() if name != "dock"}
    assert kinds == {"api": ("host", ["dock"]), "login": ("url", ["dock"]), "wiki": ("url", ["dock"])}
    assert [line.split()[3] for line in home.ok(lab, "find").splitlines()] == ["broken", "closed"]
    assert " ".join(last_commit(home)).startswith("Add the checks api, login, wiki")
