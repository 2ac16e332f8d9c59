"""What the tests of causes and cures share: a stand-in machine, and a model that answers about evidence."""

import json
from contextlib import suppress
from pathlib import Path

from support.home import wait_for
from support.model import text_of

QUESTION = "wants to know why it happened"

# A unit has failed while units/NAME exists, which holds its log. What a restart does is in on-restart/NAME.
SYSTEMCTL = r"""
for unit; do :; done
case "$*" in
  *list-units*) for file in units/*; do [ ! -e "$file" ] || echo "${file#*/} loaded failed failed"; done ;;
  *Description*) echo "Samba SMB Daemon" ;;
  *InvocationID*) if [ -e "flaps/$unit" ]; then echo $$; else echo 1; fi ;;
  *status*) echo "Active: failed (Result: exit-code)" ;;
  restart*)
    printf '[%s]' "$@" >>ran; echo >>ran
    if [ -e "on-restart/$unit" ]; then . "./on-restart/$unit"; else rm "units/$unit"; fi ;;
esac
"""
JOURNALCTL = r"""
for word; do case $word in --unit=*) unit=${word#*=} ;; --lines=*) lines=${word#*=} ;; esac; done
[ -z "$unit" ] || tail -n "$lines" "units/$unit"
"""
# As sudo 1.9 prints them. Without the file `rules`, the user is not in sudoers.
SUDO = r"""
[ -e rules ] || { echo "sudo: a password is required" >&2; exit 1; }
shift
case $1 in -ll) cat rules ;; -l) ;; *) exec "$@" ;; esac
"""


def sudo_rules(*entries):
    """The output of `sudo -ll`, for pairs of a command and whether it needs no password."""
    lines = [
        "Matching Defaults entries for sam on nas:",
        "    env_reset",
        "",
        "User sam may run the following commands on nas:",
    ]
    for command, is_spared in entries:
        options = ["    Options: !authenticate"] if is_spared else []
        lines += ["", "Sudoers entry:", "    RunAsUsers: root", *options, "    Commands:", f"\t{command}"]
    return "\n".join(lines) + "\n"


class Nas:
    """A machine with systemd that is only a folder of scripts, and that the check `nas-units` watches."""

    def __init__(self, home):
        self.home, self.folder = home, home.base / "nas"
        self.program("systemctl", SYSTEMCTL)
        self.program("journalctl", JOURNALCTL)
        self.program("sudo", SUDO)
        for name in "ss", "dmesg", "find", "df":  # these would describe the machine that runs the tests
            self.program(name, "true")
        self.log_in_as("root")
        home.executable(
            home.programs / "ssh",
            f"for last; do :; done; cd {self.folder}; [ ! -e off ] || exit 255; echo >>logins\n"
            f'exec env -i HOME="$HOME" PATH={self.folder}/bin:"$PATH" sh -c "$last"',
        )
        home.ok("anna-record", "init")
        home.ok("anna-add-check", "units", "nas-units", "--ssh", "nas")

    def program(self, name, body):
        self.home.executable(self.folder / "bin" / name, body)

    def write(self, name, text=""):
        self.home.write(self.folder / name, text)

    def log_in_as(self, user):
        self.program("id", f'[ "$1" = -u ] && echo {0 if user == "root" else 1000} || echo {user}')

    def fail(self, unit, log="smbd: cannot open the lock file\n"):
        self.write(f"units/{unit}", log)

    def mend(self, unit):
        (self.folder / "units" / unit).unlink()

    def ran(self):
        """Each restart so far, with its arguments in brackets."""
        file = self.folder / "ran"
        return file.read_text().splitlines() if file.exists() else []


def running(home, *names):
    """The ids of the home's processes that run one of these scripts."""
    found = []
    for pid in home.processes():
        with suppress(OSError):
            words = Path(f"/proc/{pid}/cmdline").read_text().split("\0")
            found += [pid for word in words if Path(word).name in names]
    return found


def come_to_rest(home, seconds=180):
    wait_for(lambda: not running(home, "anna-diagnose", "anna-fix"), seconds)


def watch(home, seconds=180, **options):
    """One round, and the diagnosis that follows it."""
    home.ok("anna-watch", seconds=seconds, **options)
    come_to_rest(home, seconds)


def offers(home):
    return [json.loads(line) for line in home.ok("anna-approve", "list", "--json").splitlines()]


def answer(cause, *quotes, fix=None):
    """A turn for Model.script[QUESTION]."""
    return json.dumps({"cause": cause, "quotes": quotes, "fix": fix})


def data_in(request):
    """The evidence and the fixes that the model was given."""
    (prompt,) = (text_of(message) for message in request["messages"] if QUESTION in text_of(message))
    return json.loads(prompt.strip().rpartition("\n")[2])
