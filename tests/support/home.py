"""A throwaway home in which the real scripts run, with a clean environment."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from datetime import datetime
from functools import cache
from pathlib import Path
from unittest import SkipTest  # which pytest honours, and the benchmark can import
from zoneinfo import ZoneInfo

ROOT = Path(__file__).resolve().parents[2]
SCRIPT_FOLDERS = ("bin", "hooks", "lib/exec")
# A home has these only after home.use(), so no test starts a model or meets a service manager by accident.
ON_REQUEST = {"claude", "codex", "bun", "screen", "restic", "nix", "systemctl", "systemd-run", "loginctl"}
# Nor does any test ask this machine's own daemons.
ON_REQUEST |= {"docker", "podman", "sudo", "journalctl", "apt-get"}


def need(program):
    """The program's path. Without it the test is skipped."""
    path = f"{os.environ['PATH']}:/usr/sbin:/sbin"
    if not (found := shutil.which(program, path=path)):
        raise SkipTest(f"needs {program}")
    return found


def wait_for(condition, seconds=60):
    """The condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still not true after {seconds} s"
        time.sleep(0.05)
    return value


@cache
def faketime_library():
    # The wrapper fails when an earlier process with its id left a semaphore behind, so it is asked again.
    ask = [need("faketime"), "-f", "+0", "printenv", "LD_PRELOAD"]
    return wait_for(lambda: subprocess.run(ask, capture_output=True, text=True).stdout).strip()


def link_everyday_programs(folder):
    (folder / "python3").symlink_to(os.path.realpath(sys.executable))
    for source in {Path(need(name)).parent for name in ("git", "sh", "date", "grep", "sed")}:
        for program in source.iterdir():
            if program.name not in ON_REQUEST and not os.path.lexists(folder / program.name):
                (folder / program.name).symlink_to(program)
    return folder


def script(name):
    found = [ROOT / folder / name for folder in SCRIPT_FOLDERS if (ROOT / folder / name).is_file()]
    return str(found[0] if found else name)


class Home:
    def __init__(self, base, everyday_programs):
        self.base = base  # scratch space beside the home
        self.path = base / "home"
        self.state = self.path / ".local/state/anna"
        self.record = self.path / "anna-record"
        self.secrets = self.path / ".config/anna/secrets"
        self.config_file = self.path / ".config/anna/anna.toml"
        self.programs = base / "programs"
        self.settings = {}
        self.started = []
        self.launcher = []  # the words that every command is started through
        self.now = None  # "2026-11-05 08:30" starts each command at that time, in anna.timezone
        for name in "home", "programs", "tmp", "screen":
            (base / name).mkdir(mode=0o700)
        self.env = {
            "HOME": str(self.path),
            "PATH": f"{self.programs}:{everyday_programs}",
            "LANG": "C.UTF-8",
            "TERM": "xterm",
            "TMPDIR": str(base / "tmp"),
            "SCREENDIR": str(base / "screen"),
            "GIT_CONFIG_NOSYSTEM": "1",
        }

    def use(self, *programs):
        """Put these real programs on the PATH."""
        for program in programs:
            if not (self.programs / program).exists():
                (self.programs / program).symlink_to(need(program))

    def use_as(self, name, program):
        """Put another version of a program on the PATH, under the usual name."""
        (self.programs / name).unlink(missing_ok=True)
        (self.programs / name).symlink_to(need(program))

    def write(self, file, content, mode=0o600):
        """Write a file, named from the home or in full."""
        file = self.path / file
        for folder in reversed(file.parents):
            folder.mkdir(mode=0o700, exist_ok=True)
        file.write_bytes(content if isinstance(content, bytes) else content.encode())
        file.chmod(mode)
        return file

    def executable(self, file, body):
        return self.write(file, f"#!/bin/sh\n{body}\n", 0o700)

    def configure(self, **tables):
        """Add to anna.toml: configure(anna={"user": "Sam"})."""
        for table, values in tables.items():
            self.settings.setdefault(table, {}).update(values)
        lines = []
        for table, values in self.settings.items():
            lines += [
                f"[{table}]",
                *(f"{k} = {json.dumps(v, ensure_ascii=False)}" for k, v in values.items()),
            ]
        self.write(self.config_file, "\n".join(lines) + "\n")

    def clock_env(self, at):
        """The variables that make libfaketime start a command at this local time."""
        zone = ZoneInfo(self.settings.get("anna", {}).get("timezone", "UTC"))
        moment = datetime.fromisoformat(at) if isinstance(at, str) else at
        offset = moment.replace(tzinfo=moment.tzinfo or zone).timestamp() - time.time()
        return {"LD_PRELOAD": faketime_library(), "FAKETIME": f"{offset:+.3f}", "NO_FAKE_STAT": "1"}

    def start(self, name, *args, at=None, env=None, cwd=None, **options):
        """Start one of Anna's scripts, or any program, without waiting."""
        clock = self.clock_env(at or self.now) if at or self.now else {}
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        child = subprocess.Popen(
            [*self.launcher, script(str(name)), *map(str, args)],
            env=self.env | clock | (env or {}),
            cwd=cwd or self.path,
            text=True,
            start_new_session=True,
            **pipes | options,
        )
        self.started.append(child.pid)
        return child

    def run(self, name, *args, stdin="", seconds=180, **options):
        child = self.start(name, *args, **options)
        out, err = child.communicate(stdin, timeout=seconds)
        assert "Traceback (most recent call last)" not in err, err
        return subprocess.CompletedProcess(child.args, child.returncode, out, err)

    def ok(self, name, *args, **options):
        """What a command prints. It must succeed."""
        result = self.run(name, *args, **options)
        assert result.returncode == 0, result.stderr + result.stdout
        return result.stdout

    def refused(self, name, *args, **options):
        """The one line with which a command refuses."""
        result = self.run(name, *args, **options)
        assert result.returncode != 0, result.stdout
        assert len(result.stderr.splitlines()) == 1, result.stderr
        return result.stderr

    def hook(self, name, *args, env=None, at=None, **payload):
        """What a hook answers to this payload: an object, or None. It must exit 0."""
        payload = {"session_id": "session-1", "cwd": str(self.path)} | payload
        out = self.ok(name, *args, stdin=json.dumps(payload), env=env, at=at)
        return json.loads(out) if out else None

    def git(self, *args, cwd=None):
        identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
        return self.ok("git", *identity, *args, cwd=cwd or self.record)

    def stream(self):
        """Every stream entry, oldest first."""
        files = sorted((self.state / "stream").glob("*.jsonl"))
        return [json.loads(line) for file in files for line in file.read_bytes().splitlines()]

    def files_holding(self, text):
        files = (file for file in self.base.rglob("*") if file.is_file() and not file.is_symlink())
        return [file for file in files if text.encode() in file.read_bytes()]

    def processes(self):
        """The ids of the live processes that were started in this home."""
        marker, found = f"HOME={self.path}".encode(), []
        for process in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                if marker in (process / "environ").read_bytes().split(b"\0"):
                    found.append(int(process.name))
        return found

    def kill_all(self):
        """Gives whether there was nothing to kill. One that is killed may just have started another."""
        found = self.processes()
        for pid in found:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        return not found

    def close(self):
        wait_for(self.kill_all)
        while self.started:  # libfaketime leaves these behind when its process is killed, or execs
            pid = self.started.pop()
            for name in f"faketime_shm_{pid}", f"sem.faketime_sem_{pid}":
                with suppress(OSError):
                    Path("/dev/shm", name).unlink()
