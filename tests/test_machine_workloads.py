"""Units, containers and Proxmox's guests, on a stand-in machine."""

from datetime import datetime, timedelta

import pytest

from support.checks import json_lines
from support.home import ROOT
from support.machine import StandIn, complains, says

START = datetime(2026, 11, 5, 10)
ROUND = timedelta(minutes=15)


@pytest.fixture
def box(home):
    return StandIn(home)


# Units


def test_units_under_a_real_systemd(home, systemd):
    def check(*args):
        return home.ok(ROOT / "lib/checks/units", "--user", *args).splitlines()

    assert check("basic.target") == ["OK no unit has failed", "OK basic.target is active"]
    home.run("systemd-run", "--user", "--wait", "--unit=doomed", "false")
    assert check("doomed", "absent") == ["⛔ doomed.service has failed", "⛔ absent is inactive"]
    assert "no pattern" in home.refused(ROOT / "lib/checks/units", "--user", "doom*")
    systemd.power_off()
    assert "bus" in home.refused(ROOT / "lib/checks/units", "--user")


def test_every_failed_unit_has_the_log_that_there_is(box):
    box.answers(
        "systemctl", list_units=says("\n".join(f"u{n}.service loaded failed failed U" for n in range(6)))
    )
    killed = "u5.service: A process of this unit has been killed by the OOM killer."
    log = f"Started u5.service.\nloading\n{killed}\nu5.service: Consumed 1s CPU time."
    box.program("journalctl", f"case $1 in *u[01].*) ;; *u5.*) {says(log)} ;; *) echo bad config ;; esac")
    seen = box.look()
    details = [seen.one(f"unit:u{number}.service").get("detail") for number in range(6)]
    assert details == [None, None, *["bad config"] * 3, f"loading\n{killed}"]
    assert seen.one("unit:u0.service")["state"] == "failed" and not seen.of("unit:(units)")


def service(name, restarts, wait="100ms", result="success"):
    return f"RestartUSec={wait}\nResult={result}\nNRestarts={restarts}\nId={name}.service\n\n"


def test_a_unit_that_waits_to_be_restarted_is_a_fault_unless_that_is_its_schedule(box):
    rows = [f"{name}.service loaded activating auto-restart X" for name in ("app", "hourly", "getty@tty1")]
    shown = service("app", 0, "5min", "exit-code") + service("hourly", 90, "1h")
    box.answers("systemctl", list_units=says("\n".join(rows)), show=says(shown))
    assert [found["text"] for found in box.look(kind="units")] == ["app.service on nas keeps restarting"]


def test_a_unit_that_is_running_at_every_look_but_restarts_in_between(box):
    def after(time, restarts):
        box.answers("systemctl", show=says(service("app", restarts)))
        return box.look(kind="units", at=START + time)[0]

    box.prints("journalctl", "port is taken")
    assert after(0 * ROUND, 40)["mark"] == after(ROUND, 41)["mark"] == "OK"
    looping = after(2 * ROUND, 90)
    assert (looping["mark"], looping["state"], looping["detail"]) == ("⛔", "restarting", "port is taken")
    assert after(2.1 * ROUND, 90)["mark"] == "⛔"
    assert after(3 * ROUND, 90)["mark"] == "OK"
    assert after(timedelta(days=30), 95)["mark"] == "OK"  # five in a month


# Containers

# Each status, the verdict when the container is named, and its mark, state and lasting when it is not.
CONTAINERS = [
    ("Up 3 hours (healthy)", "OK is running", ("OK", None, True)),
    ("Up About an hour", "OK is running", ("OK", None, True)),
    ("Up 12 minutes", "OK is running", ("OK", None, None)),
    ("Up 3 weeks (unhealthy)", "⛔ is unhealthy", ("⛔", "unhealthy", True)),
    ("Up 3 hours (Paused)", "⛔ is paused", ("⛔", "paused", True)),
    ("Restarting (1) 4 seconds ago", "⛔ keeps restarting", ("⛔", "restarting", None)),
    ("Exited (137) 2 days ago", "⛔ has exited, with status 137", ("⛔", "exited", None)),
    ("Exited (0) 2 days ago", "⛔ has exited, with status 0", ("OK", "gone", None)),
    ("Created", "⛔ has not been started", ("OK", "gone", None)),
    ("Dead", "⛔ is dead", ("⛔", "dead", None)),
    ("Removal In Progress", "⚠ is removal in progress", ("⚠", "removal", None)),
]


def test_each_state_of_a_container(box):
    names = [f"c{number}" for number in range(len(CONTAINERS))]
    rows = [f"{name} {status}" for name, (status, *_) in zip(names, CONTAINERS, strict=True)]
    box.answers("docker", ps=says("\n".join(rows)), logs='echo "$5 says no" >&2')
    named, unnamed = box.look(*names, "absent", kind="containers"), box.look()
    for name, (_, verdict, fields) in zip(names, CONTAINERS, strict=True):
        assert [line.replace(f" container {name} on nas", "") for line in named.lines(name)] == [verdict]
        found = unnamed.one(f"docker:{name}")
        assert tuple(map(found.get, ("mark", "state", "lasting"))) == fields
        assert (
            found["mark"] != "⛔" or "Paused" in rows[int(name[1:])] or found["detail"] == f"{name} says no"
        )
    assert named.lines("absent") == ["⛔ container absent on nas is missing"]
    assert unnamed.lines("docker:(docker)") == ["OK docker on nas is running 5 containers"]


def test_a_container_that_has_just_started_at_every_look_is_in_a_crash_loop(box):
    box.answers("podman", ps=says("web Up 12 seconds (starting)"))
    looks = [
        box.look("--podman", kind="containers", at=START + number * ROUND).one("web") for number in range(4)
    ]
    assert [found["mark"] for found in looks] == ["OK", "OK", "OK", "⛔"]
    assert looks[-1]["text"].startswith("podman container web on nas is in a crash loop")


@pytest.mark.parametrize("kind", ["containers", "machine"])
def test_a_docker_off_the_path_that_warns_at_every_call(box, kind):
    warn = r'echo "time=\"$$\" level=warning msg=BoltDB" >&2; echo Emulate Docker CLI using podman. >&2'
    answers = "ps) echo 'web Exited (1) 1 hour ago' ;; logs) echo no config ;;"
    box.program("/usr/local/bin/docker", f"{warn}\ncase $1 in {answers} esac")
    (fault,) = [found for found in box.look(kind=kind) if found["mark"] == "⛔"]
    assert (fault["text"], fault["detail"]) == ("container web on nas has exited, with status 1", "no config")


def test_an_engine_that_is_down_closed_to_us_or_idle(box):
    def line():
        (found,) = box.look(kind="containers")
        return found["mark"], found["text"].removeprefix("nas: the check failed: ")

    assert line() == ("⚠", "docker is not installed on nas")
    box.program("docker", "")
    assert line() == ("⚠", "docker on nas is running no container")
    box.switch_on("echo 'Permission denied to strangers' >&2")
    box.program("docker", complains("Cannot connect to the Docker daemon at unix:///run/docker.sock."))
    assert line() == ("⛔", "docker on nas is not running")
    box.program("docker", complains("permission denied while trying to connect to the Docker daemon socket"))
    assert line()[0] == "⚠"


def test_a_stopped_daemon_is_not_started_and_an_unused_podman_is_not_run(box):
    box.answers("docker", ps=says("web Up 3 hours"))
    box.program("podman", "")
    box.log_in_as_a_user()
    box.look()
    box.remove("/calls")
    box.answers("systemctl", is_active=says("active\ninactive"))
    down = box.look().one("docker:(docker)")
    assert (down["text"], down["state"], down["hides"]) == (
        "docker on nas is not running",
        "down",
        ["docker"],
    )
    assert box.look(kind="containers").one("(docker)")["state"] == "down"
    assert box.calls("docker") == box.calls("podman") == box.calls("sudo") == []


def test_roots_podman_is_seen_or_said_to_be_unseen(box):
    box.answers("podman", ps=says("db Exited (2) 1 hour ago"))
    box.program("docker", 'exec /programs/podman "$@"')
    box.write("/var/lib/containers/storage/db.sql", "")
    box.log_in_as_a_user()
    assert box.look().troubles() == ["⚠ cannot see root's podman containers on nas: podman needs sudo"]
    box.log_in_as_a_user("*/podman*")
    assert box.look().troubles() == ["⛔ root's podman container db on nas has exited, with status 2"]


def test_what_containers_publish(home, box):
    labels = [
        "traefik.http.routers.wiki.rule=Host(`wiki.lan`)",
        "traefik.http.middlewares.a.basicauth.users=sam:hash",
        "caddy_0=wiki.example.org",
        "token=secret",
    ]
    running = says("container wiki wiki:2 0.0.0.0:8080->80/tcp, [::]:8080->80/tcp")
    box.answers(
        "docker",
        ps=f"case $2 in --all) {says('wiki Up 2 days')} ;; *) {running} ;; esac",
        inspect=says("\n".join(f"label /wiki {label}" for label in labels)),
    )
    assert json_lines(home.ok(ROOT / "lib/checks/containers", "--sites", "--ssh", "nas")) == [
        {
            "name": "wiki",
            "engine": "docker",
            "image": "wiki:2",
            "ports": ["0.0.0.0:8080->80/tcp", "[::]:8080->80/tcp"],
            "labels": {"traefik.http.routers.wiki.rule": "Host(`wiki.lan`)", "caddy_0": "wiki.example.org"},
        }
    ]


# Guests. The columns are those of qm.pm and pct.pm.


def proxmox(box, **states):
    def listing(word):
        rows = [
            f"       {name[2:]} {name}   {word(state)}    2048   32.00 77" for name, state in states.items()
        ]
        return says("\n".join(["      VMID NAME   STATUS   MEM(MB)  BOOTDISK(GB) PID", *rows]))

    plain = listing(lambda state: "stopped" if state == "stopped" else "running")
    box.program("qm", f'if [ "$2" = --full ]; then {listing(str)}; else {plain}; fi')


def test_guests(box):
    proxmox(
        box, vm101="running", vm102="io-error", vm103="stopped", vm104="prelaunch", vm105="guest-panicked"
    )
    box.prints("pct", "VMID  Status   Lock    Name\n200   running          dns   \n201   stopped  backup  db")
    seen = box.look()
    fields = {
        one["id"]: (one["mark"], one.get("state"), one.get("lasting"))
        for one in seen
        if one["part"] == "guests"
    }
    assert fields == {
        "guest:101": ("OK", None, True),
        "guest:102": ("⛔", "io-error", None),
        "guest:103": ("OK", "gone", None),
        "guest:104": ("OK", "gone", None),
        "guest:105": ("⛔", "guest-panicked", None),
        "guest:200": ("OK", None, True),
        "guest:201": ("⚠", "backup", None),
        "guest:(all)": ("OK", None, None),
    }
    assert seen.one("guest:102")["text"] == "guest 102 (vm102) on nas is frozen, after a failed read or write"
    assert seen.one("guest:(all)")["text"] == "2 of 7 guests on nas running"
    assert not box.look("--ignore", "102").of("guest:102")


def test_an_older_sudoers_rule_still_shows_the_guests(box):
    box.log_in_as_a_user("*qm\\ list")
    proxmox(box, vm101="running", vm104="prelaunch")
    box.write("/run/vzdump.pid", "UPID:pve:00001267:0001:6543:vzdump::root@pam:")
    box.write("/proc/4711/comm", "task")
    seen = box.look()
    assert seen.troubles() == ["⚠ cannot see whether a VM on nas is frozen: `qm list --full` is not allowed"]
    assert "lasting" not in seen.one("guest:104")
    box.remove("/proc/4711")
    assert box.look().one("guest:101")["lasting"]
