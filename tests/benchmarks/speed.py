"""The hooks and commands that run most, and `anna start`."""

import shutil
import sys
from statistics import median

from benchmarks.tools import BASELINE, HOOK_GOALS, new_home, show, show_job


def python_starts(home, command):
    """How often a command starts Python, itself included."""
    python, tally = home.path / "programs/python3", home.path / "starts"
    python.unlink()
    python.write_text(f'#!/bin/sh\necho >>{tally}\nexec {sys.executable} "$@"\n')
    python.chmod(0o700)
    home.run(command)
    python.unlink()
    python.symlink_to(sys.executable)
    return len(tally.read_text())


def measure(options):
    with new_home() as home:
        milliseconds = 1000 * median(home.seconds(BASELINE) for _ in range(options.rounds))
        show("python3 -c pass", f"{milliseconds:.1f} ms", "", home.megabytes(BASELINE))
        for day in range(1, 21):
            home.anna(f"anna-clock add +{day}d", "Take the bins out")
        for name, goal in HOOK_GOALS.items():
            show_job(home, f"hook: {name}", home.hook(name), options.rounds, goal)
        for line in "anna-clock list", "anna-stream recent":
            show_job(home, line, [home.command(line)], options.rounds, "4×")
        brief = home.command("anna-brief")
        show_job(home, "anna-brief", [brief], options.rounds, "25×")
        show("anna-brief: starts of Python", python_starts(home, brief), "11")
        if (peer := shutil.which("cc-safety-net")) and (node := shutil.which("node")):
            job = [node, peer, "hook", "--claude-code"], home.hook("gate, read")[1]
            show_job(home, "cc-safety-net's hook on the same read", job, options.rounds)
    ratios = []
    for _ in range(5):
        with new_home(started=False) as home:
            baseline = median(home.seconds(BASELINE) for _ in range(5))
            ratios.append(home.seconds(home.command("anna start")) / baseline)
    with new_home(started=False) as home:
        megabytes = home.megabytes(home.command("anna start"))
    show("anna start on a fresh home, without the brain", f"{median(ratios):.0f}×", "100×", megabytes)
