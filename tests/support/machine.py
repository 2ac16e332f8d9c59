"""A stand-in machine: a folder with dash and busybox, whose /proc, /sys and programs a test writes.

The real probe runs there under chroot, so it meets nothing of the machine that runs the tests.
"""

import json
import os
import re
import shlex
import shutil
import subprocess
from functools import cache
from pathlib import Path
from unittest import SkipTest

from support.checks import json_lines
from support.home import ROOT, need

APPLETS = "awk cat cut echo grep head ls md5sum readlink sed sleep"
HANG = "kill -TERM $$"  # as its time limit would, without the wait
CALM = {
    "/proc/meminfo": "MemTotal: 1000 kB\nMemAvailable: 600 kB",
    "/proc/vmstat": "oom_kill 0",
    "/proc/loadavg": "0.1 0.1 0.1 1/100 42",
    "/proc/stat": "cpu 1\ncpu0 1\ncpu1 1",
    "/proc/uptime": "300.0 500.0",
    "/proc/sys/kernel/osrelease": "6.1.0",
    "/proc/sys/kernel/random/boot_id": "one",
}
# As GNU df, it prints nothing while any mount that it is asked about hangs.
DF = f"""
grep -qsx -e "${{2:-.*}}" /answers/hung && {HANG}
grep -s -F -e "$2" /answers/df-errors >&2
echo 'Filesystem 1024-blocks Used Available Capacity Mounted on'
grep -e " $2${{2:+\\$}}" /answers/df$1
exit 0
"""


@cache
def system_files():
    """dash, busybox, GNU timeout and their libraries."""
    programs = [need("dash"), need("busybox"), need("timeout")]
    linked = subprocess.run(["ldd", *programs], capture_output=True, text=True).stdout
    return {*programs, *re.findall(r"(/\S+) \(0x", linked)}


@cache
def namespace():
    command = [need("unshare"), "--mount", *(["--map-root-user"] if os.getuid() else [])]
    if subprocess.run([*command, "true"], capture_output=True).returncode:
        raise SkipTest("needs a mount namespace")
    return command


class Findings(list):
    """What one look found."""

    def of(self, id):
        return [found for found in self if found.get("id") == id]

    def one(self, id):
        (found,) = self.of(id)
        return found

    def lines(self, id):
        return [f"{found['mark']} {found['text']}" for found in self.of(id)]

    def troubles(self):
        return [f"{found['mark']} {found['text']}" for found in self if found["mark"] != "OK"]


class StandIn:
    """It begins as a healthy Linux machine with one mount, and the home reaches it as any host."""

    def __init__(self, home):
        self.home, self.root, self.mounts = home, home.base / "stand-in", {}
        for file in system_files():
            self.path(file).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(file, self.path(file))
        for applet in APPLETS.split():
            self.link(f"/base/{applet}", need("busybox"))
        self.link("/base/sh", need("dash"))
        self.link("/base/timeout", need("timeout"))
        for file, text in CALM.items() | {("/dev/null", ""), ("/etc/fstab", "")}:
            self.write(file, text)
        self.prints("id", "0")
        self.program("df", DF)
        self.mount("/", 41, source="/dev/vda")
        root = shlex.quote(str(self.root))
        inside = f"{need('env')} -i PATH=/programs:/base HOME=/home/sam {need('chroot')} {root} /base/sh"
        script = f'{need("mount")} -n --bind /dev/null {root}/dev/null && exec {inside} "$@"'
        self.shell = shlex.join([*namespace(), need("sh"), "-c", script, "sh"])
        self.switch_on()

    def switch_on(self, first=""):
        """`first` is run before each login, as for a banner."""
        self.home.executable(
            self.home.programs / "ssh", f'{first}\nfor last; do :; done\nexec {self.shell} -c "$last"'
        )

    def serve(self):
        """Let an Sshd of this home lead here: the probe is always started as `sh -s`."""
        self.home.executable(self.home.programs / "sh", f'exec {self.shell} "$@"')

    def switch_off(self, complaint="ssh: connect to host nas port 22: No route to host"):
        self.home.executable(
            self.home.programs / "ssh", f"printf '%s\\n' {shlex.quote(complaint)} >&2; exit 255"
        )

    # Its files and programs

    def path(self, name):
        return self.root / str(name).lstrip("/")

    def write(self, name, text):
        self.home.write(self.path(name), f"{text}\n" if text else "")

    def link(self, name, target):
        self.path(name).parent.mkdir(parents=True, exist_ok=True)
        self.path(name).unlink(missing_ok=True)
        self.path(name).symlink_to(target)

    def remove(self, name):
        if self.path(name).is_dir():
            shutil.rmtree(self.path(name))
        else:
            self.path(name).unlink()

    def program(self, name, body):
        """A name with no folder is on the PATH. Each call is noted for calls()."""
        note = f'echo "{Path(name).name} $*" >>/calls'
        self.home.write(self.path(Path("/programs", name)), f"#!/base/sh\n{note}\n{body}\n", 0o700)

    def prints(self, name, text):
        self.program(name, says(text))

    def answers(self, name, **bodies):
        """A program that runs the body named by its first argument."""
        cases = "".join(f"{word.replace('_', '-')}) {body} ;;\n" for word, body in bodies.items())
        self.program(name, f"case $1 in\n{cases}esac")

    def calls(self, program):
        return re.findall(rf"(?m)^{program} (.*)", self.path("/calls").read_text())

    def log_in_as_a_user(self, *allowed):
        """sudo then runs only the commands that match these patterns of the shell's."""
        self.prints("id", "1000")
        rules = "".join(f'{pattern}) exec "$@" ;; ' for pattern in allowed)
        self.program(
            "sudo", f"shift; case \"$*\" in {rules}esac; echo 'sudo: a password is required' >&2; exit 1"
        )

    # Its parts

    def mount(self, place, percent, kind="ext4", source="", options="rw", inodes=1):
        """With no percent, it is in the mount table but df has no row for it."""
        self.mounts[place] = (
            source or f"/dev/vd{chr(ord('a') + len(self.mounts))}",
            kind,
            options,
            percent,
            inodes,
        )
        self.write_mounts()

    def unmount(self, place):
        del self.mounts[place]
        self.write_mounts()

    def write_mounts(self):
        table, space, counts = [], [], []
        for place, (source, kind, options, percent, inodes) in self.mounts.items():
            table.append(" ".join([source, place.replace(" ", r"\040"), kind, options, "0 0"]))
            for rows, used in (space, percent), (counts, inodes):
                if percent is not None:
                    rows.append(f"{source} 100 {used} {100 - used} {used}% {place}")
        for name, rows in ("/proc/mounts", table), ("/answers/df-P", space), ("/answers/df-Pi", counts):
            self.write(name, "\n".join(rows))

    def attach(self, device, link, bus="ata1"):
        self.link(f"/sys/block/{device}", f"../devices/pci0/{bus}/block/{device}")
        self.write(f"/sys/devices/pci0/{bus}/block/{device}/device/vendor", "ATA     ")
        self.link(f"/dev/disk/by-id/{link}", f"../../{device}")

    def smart(self, **reports):
        """What smartctl says of each device: a report, or its text."""
        kinds = {name: "nvme" if "nvme" in name else "scsi" for name in reports}
        self.write(
            "/answers/scan", "\n".join(f"/dev/{name} -d {kind} # a device" for name, kind in kinds.items())
        )
        for name, report in reports.items():
            self.write(
                f"/answers/dev/{name}", report if isinstance(report, str) else json.dumps(report, indent=2)
            )
        self.program(
            "smartctl", '[ $1 = --scan ] && exec cat /answers/scan; for last; do :; done; cat "/answers$last"'
        )

    def pools(self, **pools):
        """Each pool's row in `zpool list`, after its name, and its page in `zpool status`."""
        for name, (_, status) in pools.items():
            self.write(f"/answers/pool-{name}", status)
        listing = "\n".join(f"{name}\t{row}" for name, (row, _) in pools.items())
        self.answers("zpool", list=says(listing), status="cat /answers/pool-${2:-*}")

    # Looking at it

    def look(self, *args, kind="machine", env=None, **options):
        command = ROOT / "lib/checks" / kind, "--ssh", "nas", *args
        return Findings(
            json_lines(self.home.ok(*command, env={"ANNA_SECTION": "nas"} | (env or {}), **options))
        )


def says(text):
    """The shell command that prints this text."""
    return f"printf '%s\\n' {shlex.quote(text)}"


def complains(text, status=1):
    return f"{says(text)} >&2; exit {status}"
