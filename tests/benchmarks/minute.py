"""What the watch's timer costs each minute, in processor time: its own, and that of all that it starts."""

import json
import os
from statistics import median

from benchmarks.tools import BASELINE, furnished_home, show
from support.watch import Sites, Watch

SITES, SERVER_MS = 30, 50


def processor_seconds(home, *command):
    child = home.start(*command)
    _, status, usage = os.wait4(child.pid, 0)
    assert status == 0, child.stderr.read()
    return usage.ru_utime + usage.ru_stime


def pass_a_minute(home):
    """The stored times are put back, since libfaketime would add its own cost to every process."""
    memory, picture = home.state / "watch/faults.json", home.state / "watch/round.json"
    lab = json.loads(memory.read_text())
    for name, section in lab["sections"].items():
        section["looked"] -= 60 if lab["checks"][name]["kind"] == "url" else 0
    memory.write_text(json.dumps(lab))
    latest = json.loads(picture.read_text())
    latest["idle"]["until"] = 0
    picture.write_text(json.dumps(latest))


def measure(options):
    with furnished_home() as home, Sites() as sites:
        Watch(home, None).add_sites(sites, [f"site{number:02}" for number in range(SITES)])
        home.now = None
        home.ok("anna-watch")
        busy, idle = [], []
        for _ in range(options.rounds):
            pass_a_minute(home)
            before = sites.requests
            for ratios in busy, idle:
                bare = processor_seconds(home, *BASELINE)
                ratios.append(processor_seconds(home, "anna-watch", "--due") / bare)
            assert sites.requests == before + SITES
        show(f"a minute's look at {SITES} sites, processor time", f"{median(busy):.1f}×", "40×")
        show("a minute with nothing due, likewise", f"{median(idle):.1f}×", "5×")
        sites.seconds = SERVER_MS / 1000
        home.ok("anna-watch")
        findings = json.loads((home.state / "watch/round.json").read_text())["findings"]
        measured = median(one["metrics"]["response_ms"] for one in findings if one["id"].startswith("http"))
        show(f"response_ms in a round, of a server that takes {SERVER_MS}", f"{measured:.0f} ms")
