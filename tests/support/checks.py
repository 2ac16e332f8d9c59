"""Arranging what the checks see."""

import json
import shlex

from support.server import Server


class DeadMan(Server):
    """It raises its own alarm when the pings stop. Like some real ones, it refuses Python's agent."""

    pings, status = 0, 200

    def answer(self, path, headers, body):
        if "Python-urllib" in headers["User-Agent"]:
            return 403, b"no robots"
        self.pings += 1
        return self.status, b"OK"


def finding(mark, text, **fields):
    """A line for write_check(), in JSON."""
    return json.dumps({"mark": mark, "text": text} | fields)


def json_lines(printed):
    return [json.loads(line) for line in printed.splitlines()]


def disk_at(home, percent):
    """Stand in for df, since the disk of the machine that runs the tests may be full."""
    header = "Filesystem 1024-blocks Used Available Capacity Mounted on"
    home.executable(home.programs / "df", f"echo {header}; echo /dev/vda 100 {percent} 1 {percent}% /")


def write_check(home, name, *lines, then=""):
    echoes = "".join(f"printf '%s\\n' {shlex.quote(line)}\n" for line in lines)
    return home.executable(home.record / "checks" / name, echoes + then)


def section(home, name, **options):
    """The lines of one section of anna-checks."""
    return home.ok("anna-checks", name, **options).splitlines()[3:]


def hurried(home, times):
    """The variables under which time passes this many times faster."""
    return home.clock_env("2026-11-05 08:00") | {"FAKETIME": f"+0 x{times}"}
