"""A real Debian machine under QEMU, which .ci/guest builds. Its network reaches nothing.

A test run boots a copy of it, and throws that away. To spare the boot while you write tests:

    cd tests && python3 -m support.guest start /var/tmp/guest    # later: stop /var/tmp/guest
    ANNA_TEST_GUEST=/var/tmp/guest tests/run --guest -k NAME
    ssh -F /var/tmp/guest/ssh_config nas-root
"""

import fcntl
import json
import mmap
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from unittest import SkipTest

from support.home import need, wait_for

IMAGE = Path(os.getenv("ANNA_CI_TOOLS", "/var/tmp/anna-ci"), "guest/machine")
SECONDS = 900  # for a boot or a command. It is only ever reached by what would never end.
LOGINS = {"nas": "sam", "nas-plain": "plain", "nas-root": "root"}
SCSI_DISKS = ("btrfs0", "btrfs1", "zfs0", "zfs1")  # these can be pulled, and have no SMART
# Docker starts no container on a kernel that has AppArmor without its tools.
KERNEL_OPTIONS = "console=ttyS0 quiet apparmor=0 mitigations=off cryptomgr.notests"


def hardware(other_order):
    """QEMU's arguments for each disk. A disk's serial is the name of its image."""
    sata = ("sata1", "sata0") if other_order else ("sata0", "sata1")
    devices = {"root": "virtio-blk-pci", "data": "virtio-blk-pci", "nvme": "nvme"}
    devices |= {name: f"ide-hd,bus=ide.{bus}" for bus, name in enumerate(sata)}
    devices |= dict.fromkeys(reversed(SCSI_DISKS) if other_order else SCSI_DISKS, "scsi-hd")
    words = ["-device", "virtio-scsi-pci"]
    for name, device in devices.items():
        words += ["-drive", f"if=none,id={name}-image,file={name}.img,format=raw,cache=unsafe"]
        words += ["-device", f"{device},id={name},drive={name}-image,serial={name}"]
    return words


class Guest:
    """The machine whose disks are in a folder.

    It has /srv/raid (md0, on sata0 and sata1), /srv/fast (on nvme), /srv/data, /srv/butter (btrfs), the ZFS
    pool tank, and the Docker container web, of the image tiny:1 in /srv/tiny.tar. Tests share a machine,
    so each mends what it breaks, or calls reset().
    """

    def __init__(self, folder):
        self.folder = Path(folder).resolve()
        self.ssh_config = self.folder / "ssh_config"

    def connect(self, home):
        """Let the home reach it as nas (sam), nas-plain (no groups and no sudo) and nas-root."""
        # ssh finds its settings through the password file, not $HOME.
        patience = "-o ConnectTimeout=60 -o ServerAliveInterval=60"  # ssh takes the first of two values
        home.executable(home.programs / "ssh", f'exec {need("ssh")} -F {self.ssh_config} {patience} "$@"')
        home.configure(watch={"check_seconds": 150})  # a look takes 20 under emulation

    # Inside the machine

    def attempt(self, script, host="nas-root"):
        """Run a shell script, which stops at its first failure."""
        command = [need("ssh"), "-F", self.ssh_config, "-o", "BatchMode=yes", host, "sh -es"]
        whole = f"{{\n{script}\n}} </dev/null"  # so that no command reads the rest of the script
        return subprocess.run(command, input=whole, capture_output=True, text=True, timeout=SECONDS)

    def run(self, script, host="nas-root"):
        """What a shell script prints. It must succeed."""
        result = self.attempt(script, host)
        assert result.returncode == 0, f"{script}\n{result.stdout}{result.stderr}"
        return result.stdout

    def wait_until(self, condition):
        """Wait for a shell command to succeed."""
        self.run(f"until {condition}; do sleep 1; done")

    # Its hardware

    def monitor(self, command, **arguments):
        """One command to QEMU, such as stop, cont or qom-set."""
        with socket.socket(socket.AF_UNIX) as connection, connection.makefile("rw") as pipe:
            connection.settimeout(SECONDS)
            connection.connect(str(self.folder / "monitor"))
            replies = (reply for reply in map(json.loads, pipe) if reply.keys() & {"return", "error"})
            for call in {"execute": "qmp_capabilities"}, {"execute": command, "arguments": arguments}:
                print(json.dumps(call), file=pipe, flush=True)
                reply = next(replies)
                assert "return" in reply, reply
        return reply["return"]

    def pull(self, disk):
        """Pull one of SCSI_DISKS out. It is back after the next boot."""
        self.monitor("device_del", id=disk)

    def corrupt(self, disk, marker):
        """Overwrite each copy of these bytes on a disk, behind the machine's back."""
        with (self.folder / f"{disk}.img").open("r+b") as file, mmap.mmap(file.fileno(), 0) as image:
            place = image.find(marker)
            assert place >= 0, f"the marker is not on {disk}"
            while place >= 0:
                image[place : place + len(marker)] = b"?" * len(marker)
                place = image.find(marker, place)

    # Its power

    def is_on(self):
        return (self.folder / "qemu.pid").exists()  # QEMU removes it as it ends

    def boot(self, other_order=False):
        """Switch it on, and wait until it has started. With `other_order` its disks get other letters."""
        port = self.choose_port()
        # -daemonize returns once QEMU listens on the port.
        command = [need("qemu-system-x86_64"), "-daemonize", "-pidfile", self.folder / "qemu.pid"]
        command += ["-accel", "tcg", "-machine", "q35", "-m", "1024", "-nodefaults", "-display", "none"]
        command += ["-kernel", "vmlinuz", "-initrd", "initrd", "-append", KERNEL_OPTIONS]
        command += ["-serial", "file:console.log", "-qmp", "unix:monitor,server=on,wait=off"]
        command += ["-netdev", f"user,id=net,restrict=on,hostfwd=tcp:127.0.0.1:{port}-:22"]
        command += ["-device", "virtio-net-pci,netdev=net,romfile=", "-device", "virtio-rng-pci"]
        subprocess.run([*command, *hardware(other_order)], cwd=self.folder, check=True)
        deadline = time.monotonic() + SECONDS
        while self.attempt("true").returncode:
            assert self.is_on() and time.monotonic() < deadline, (self.folder / "console.log").read_text()
            time.sleep(1)
        self.attempt("systemctl is-system-running --wait")  # a test may have left a unit that fails

    def choose_port(self):
        with socket.socket() as free:
            free.bind(("127.0.0.1", 0))
            port = free.getsockname()[1]
        users = "".join(f"Host {host}\nUser {user}\n" for host, user in LOGINS.items())
        self.ssh_config.write_text(f"""{users}
            Host *
            HostName 127.0.0.1
            Port {port}
            ConnectTimeout 60
            IdentityFile {self.folder}/login
            IdentitiesOnly yes
            UserKnownHostsFile {self.folder}/known_hosts
            HostKeyAlias nas
            StrictHostKeyChecking accept-new
            KexAlgorithms curve25519-sha256
            LogLevel ERROR
        """)
        return port

    def shut_down(self):
        self.attempt("systemctl poweroff")
        wait_for(lambda: not self.is_on(), SECONDS)

    def cut_power(self):
        if self.is_on():
            with suppress(StopIteration, ConnectionResetError):  # it may end before it answers
                self.monitor("quit")
            wait_for(lambda: not self.is_on(), SECONDS)

    def reset(self):
        """Boot a fresh copy of the built machine."""
        if not (IMAGE / "key").exists():
            raise SkipTest(f"needs the test machine; as root, run .ci/guest {IMAGE.parent}")
        self.cut_power()
        subprocess.run(["cp", "-r", "--sparse=always", f"{IMAGE}/.", self.folder], check=True)
        self.boot()


@contextmanager
def running():
    """A machine for one test run: the one that ANNA_TEST_GUEST names, or else a fresh copy."""
    if folder := os.getenv("ANNA_TEST_GUEST"):
        with Path(folder, "login").open() as turn:
            fcntl.flock(turn, fcntl.LOCK_EX)  # two runs would break each other's machine
            yield Guest(folder)
        return
    with tempfile.TemporaryDirectory(prefix="anna-guest-", dir="/var/tmp") as folder:
        guest = Guest(folder)
        try:
            guest.reset()
            yield guest
        finally:
            guest.cut_power()


def main(verb, folder):
    guest = Guest(folder)
    match verb:
        case "start":
            guest.reset()
        case "stop":
            guest.cut_power()
            if guest.ssh_config.exists():
                shutil.rmtree(guest.folder)
        case "prepare":  # for .ci/guest: boot it once, and run the script on standard input
            try:
                guest.boot()
                guest.run(sys.stdin.read())
                guest.shut_down()
            finally:
                guest.cut_power()
        case _:
            sys.exit(__doc__)


if __name__ == "__main__":
    main(*sys.argv[1:])
