"""Each hook and an idle tick after ten years and a 200 MB transcript, against an empty home."""

import os
from statistics import median

from benchmarks.tools import BASELINE, HOOKS, SESSION, material, new_home, show
from support import history


def job(home, name):
    return home.hook(name) if name in HOOKS else [home.command("anna-clock tick")]


def one_round(name, empty, full):
    """The baseline's time and the job's in each home. A machine's speed drifts, so only these compare."""
    times = [empty.seconds(BASELINE)]
    for home in empty, full:
        history.put(home.transcript, history.transcript_turn(SESSION))
        times.append(home.seconds(*job(home, name)))
        home.settle()
    return times


def measure(options):
    with new_home() as empty, new_home() as full:
        history.add_years(full.record, full.state, 10)
        full.anna("anna-continuity ingest", stdin="".join(history.messages(material(options)[0], 200_000)))
        while full.transcript.stat().st_size < 200 << 20:
            history.put(full.transcript, history.transcript_turn(SESSION, history.WORDS * 300))
        os.sync()
        for name in [*HOOKS, "idle tick"]:
            rounds = [one_round(name, empty, full) for _ in range(options.rounds)]
            over_baseline = median(alone / baseline for baseline, alone, _ in rounds)
            over_empty = median(later / alone for _, alone, later in rounds)
            what = f"after ten years: {name} (empty: {over_baseline:.1f}×)"
            show(what, f"{over_empty:.2f}×", "1.3×", full.megabytes(*job(full, name)))
            full.settle()
