"""Running the watch minute by minute, and answering it as the phone would."""

import json
import time
from datetime import datetime, timedelta

from support.checks import disk_at, finding, json_lines, write_check
from support.server import Server
from support.telegram import buttons_of

START = datetime(2026, 11, 5, 10, 10)


class Sites(Server):
    """Every path answers with `status`, or with its own in `statuses`, after `seconds`."""

    def __init__(self):
        super().__init__()
        self.status, self.statuses, self.requests, self.seconds = 200, {}, 0, 0

    def answer(self, path, headers, body):
        self.requests += 1
        time.sleep(self.seconds)
        return self.statuses.get(path.strip("/"), self.status), b"hello"


def fault(thing, state, text="", **fields):
    return finding("⛔", text or f"{thing} is {state}", id=thing, state=state, **fields)


def well(thing, **fields):
    return finding("OK", f"{thing} is well", id=thing, **fields)


def silent(host):
    return fault("(host)", "unreachable", f"{host} does not answer", host=host)


class Watch:
    def __init__(self, home, telegram):
        self.home, self.telegram = home, telegram
        disk_at(home, 41)
        home.now = START

    def check(self, name, *lines, needs=(), every="1min", then=""):
        """A user's check that prints these lines, and is due each minute unless it says otherwise."""
        file = write_check(self.home, name, *lines, then=then)
        head = "".join(f"# needs: {need}\n" for need in needs) + (f"# every: {every}\n" if every else "")
        file.write_text(file.read_text().replace("\n", f"\n{head}", 1))

    def add_sites(self, sites, names, *flags):
        """As many runs of anna-add-check would, in less time."""
        first, *others = names
        self.home.ok("anna-record", "init")
        self.home.ok("anna-add-check", "url", first, f"{sites.url}/{first}", *flags)
        text = (self.home.record / "checks" / first).read_text()
        for name in others:
            self.home.write(self.home.record / "checks" / name, text.replace(first, name), 0o700)

    def after(self, minutes=1, *, due=True):
        """Run the watch that much later, as its timer does. Gives the one message that it sent, if any."""
        self.home.now += timedelta(minutes=minutes)
        before = len(self.telegram.texts)
        self.home.ok("anna-watch", *(["--due"] if due else []))
        assert len(self.telegram.texts) <= before + 1, self.telegram.texts[before:]
        return "".join(self.telegram.texts[before:])

    def buttons(self, message=None):
        """What each button under this message, or the newest, stands for."""
        stored = json_lines((self.home.state / "telegram-ops/buttons.jsonl").read_text())
        actions = {line["nonce"]: line["actions"] for line in stored if "actions" in line}
        data = buttons_of(message or self.telegram.sent[-1])
        places = {label: place.split(":") for label, place in data.items()}
        return {label: actions[nonce][int(number)] for label, (nonce, number) in places.items()}

    def press(self, label, message=None):
        return self.act(self.buttons(message)[label])

    def act(self, button):
        return json.loads(self.home.ok("anna-act", "--ref", button["ref"], *button["act"]))

    def picture(self):
        return json.loads((self.home.state / "watch/round.json").read_text())
