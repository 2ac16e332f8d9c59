"""A round over many machines through a real sshd, and what ten years of their history cost."""

import json
import sqlite3
import time
from contextlib import ExitStack, closing, contextmanager
from itertools import pairwise
from statistics import median

from benchmarks.tools import furnished_home, show
from support.machine import StandIn
from support.sshd import HOST, Sshd

FEW, MANY = 20, 200
SERIES_EACH, PACKAGES = 20, 600
HOUR, DAY = 3600, 86400
YEARS = 10


@contextmanager
def lab(count):
    with furnished_home() as home, furnished_home() as machine, ExitStack() as stack:
        box = StandIn(machine)
        box.serve()
        box.mount("/srv", 60)
        box.prints("dpkg-query", "\n".join(f"package-{number} 1.0 installed" for number in range(PACKAGES)))
        link = Sshd(home, machine, remote=False, options="")
        link.start()
        stack.callback(link.stop)
        home.ok("anna-install")
        home.ok("anna-add-check", "machine", "box0", "--ssh", f"{HOST}0")
        first = (home.record / "checks/box0").read_text()
        for number in range(1, count):
            check = first.replace("box0", f"box{number}").replace(f"{HOST}0", f"{HOST}{number}")
            home.write(home.record / f"checks/box{number}", check, 0o700)
        home.ok("anna-watch")
        yield home
        assert {found["section"] for found in findings(home) if found["id"] == "memory"} == {
            f"box{number}" for number in range(count)
        }


def findings(home):
    return json.loads((home.state / "watch/round.json").read_text())["findings"]


def seconds(home, *commands):
    """The time that these take side by side."""
    start = time.perf_counter()
    for child in [home.start(*command.split()) for command in commands]:
        complaint = child.communicate()[1]
        assert child.returncode == 0, complaint
    return time.perf_counter() - start


def in_turn(rounds, *jobs):
    """The median of each job's time over that of the job before it. A job is a home and its commands."""
    times = [[seconds(*job) for job in jobs] for _ in range(rounds)]
    ratios = [[later / earlier for earlier, later in pairwise(one_round)] for one_round in times]
    return map(median, zip(*ratios, strict=True))


def add_years(home):
    """Points closer together than thinning leaves them, with a fault and four changes a machine a week."""
    now = int(time.time())
    ages = [
        *range(900, 3 * DAY, 900),
        *range(3 * DAY, 40 * DAY, HOUR),
        *range(40 * DAY, YEARS * 365 * DAY, DAY),
    ]
    for number in range(FEW):
        section = f"box{number}"
        things = {one["id"]: one.get("metrics") for one in findings(home) if one["section"] == section}
        things = {name: metrics for name, metrics in things.items() if metrics}
        missing = SERIES_EACH - sum(map(len, things.values()))
        things |= {f"/mnt/{extra}": {"used_percent": 40} for extra in range(missing)}
        lines = []
        for name, metrics in things.items():
            for age in ages:
                noisy = {metric: round(value + age % 7 / 100, 2) for metric, value in metrics.items()}
                lines.append(json.dumps({"ts": now - age, "section": section, "id": name, "metrics": noisy}))
        home.ok("anna-history", "add", stdin="\n".join(lines))
        with closing(sqlite3.connect(home.state / "history.db")) as history, history:
            for began in range(now - YEARS * 365 * DAY, now - DAY, 7 * DAY):
                host = f"{HOST}{number}"
                fault = f"{section} {began}", section, "smbd", host, "smbd has failed", began, began + HOUR
                history.execute("INSERT INTO faults VALUES (?, ?, ?, ?, ?, ?, ?)", fault)
                changes = [(began + step, host, "package samba 4.17.1 → 4.18.0") for step in range(4)]
                history.executemany("INSERT INTO changes VALUES (?, ?, ?)", changes)


def measure(options):
    rounds = max(3, options.rounds // 8)
    bare = [f"ssh {HOST}{number} true" for number in range(FEW)]
    with lab(FEW) as few, lab(MANY) as many, lab(FEW) as old:
        over_ssh, over_few = in_turn(rounds, (few, *bare), (few, "anna-watch"), (many, "anna-watch"))
        show(f"a round over {FEW} machines, against bare ssh", f"{over_ssh:.1f}×", "3×")
        show(f"a round over {MANY}, against that", f"{over_few:.1f}×", "12×")
        add_years(old)
        for command, times in ("anna-watch", 2 * rounds), ("anna-page", options.rounds):
            [over_new] = in_turn(times, (few, command), (old, command))
            show(f"after ten years of {FEW} machines: {command}", f"{over_new:.2f}×", "1.3×")
        size = (old.state / "history.db").stat().st_size / 1e6
        show(f"their history, with {SERIES_EACH} series each", f"{size:.0f} MB", "100 MB")
