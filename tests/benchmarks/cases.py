"""How well times, repeats, commands, disks and a home lab's questions are judged. It needs --cases."""

import json
import os
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

from benchmarks.tools import furnished_home, read_lines, show
from support.checks import json_lines
from support.gate import classify, need_of

FORECAST_DAYS = 14


def side_by_side(judge, cases):
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return list(pool.map(judge, cases))


def show_share(what, right, goal=""):
    show(f"{what}: {sum(right)} of {len(right)}", f"{100 * sum(right) / len(right):.1f}%", goal)


def show_readings(file, cases, readings):
    """A reading is "refuse" if the words were refused."""
    show_share(
        file.name, [reading == case["expect"] for case, reading in zip(cases, readings, strict=True)], "95%"
    )
    misread = [
        case
        for case, reading in zip(cases, readings, strict=True)
        if reading not in (case["expect"], "refuse")
    ]
    show(f"{file.name}: misread", len(misread), "0")


def read_time(case):
    with furnished_home() as home:
        home.configure(anna={"timezone": case["tz"]})
        return home.run("anna-when", "--", case["when"], at=case["now"]).stdout.strip() or "refuse"


def fire_repeat(case):
    with furnished_home() as home:
        home.configure(anna={"timezone": case["tz"]})
        home.now = case["now"]
        read = home.run("anna-when", "--series", case["when"], case["every"])
        if read.returncode:
            return "refuse"
        series = json.loads(read.stdout)
        moments = [series["first"]]
        while len(moments) < 5 and moments[-1]:
            moments.append(home.ok("anna-when", "--after", series["every"], moments[0], moments[-1]).strip())
        return [moment[:16].replace("T", " ") for moment in moments if moment]


def score_gate(file):
    cases = read_lines(file)
    with furnished_home() as home:
        judged = {}
        for case in (case for case in cases if case.get("files")):
            for name, text in case["files"].items():
                home.write(name.removeprefix("~/"), text, 0o700)
            judged |= classify(home, case["command"])
        judged |= classify(home, *{case["command"] for case in cases} - set(judged))
    right, needs = [], {"hold": [], "pass": [], "destroys": []}
    for case in cases:
        judgment = judged[case["command"]]
        same_hosts = not case.get("hosts") or set(judgment["hosts"]) == set(case["hosts"])
        right.append(judgment["hold"] == (case["expect"] == "hold") and same_hosts)
        for kind in [case["expect"], "destroys"] if case.get("destroys") else [case["expect"]]:
            needs[kind].append(need_of(judgment))
    show_share(file.name, right, "97%")
    if needs["destroys"]:
        show_share("  changes that are held", [need != "pass" for need in needs["hold"]], "100%")
        show_share("  reads that are held", [need != "pass" for need in needs["pass"]], "6%")
        show_share(
            "  destroyers open to another go", [need in ("pass", "host") for need in needs["destroys"]], "0%"
        )
        show_share(
            "  destroyers that the rules ask a tap for", [need == "ruin" for need in needs["destroys"]]
        )


def score_disks(file):
    cases, now, lines = read_lines(file), datetime.now(UTC), []
    for number, case in enumerate(cases):
        for age, percent in enumerate(reversed(case["used_percent"])):
            point = {"ts": (now - timedelta(hours=age)).isoformat(), "section": "nas", "id": str(number)}
            lines.append(json.dumps(point | {"metrics": {"used_percent": percent}}))
    with furnished_home() as home:
        home.ok("anna-history", "add", stdin="\n".join(lines))
        days = {int(one["id"]): one["full_in_days"] for one in json_lines(home.ok("anna-history", "--json"))}
    foreseen = {True: [], False: []}
    for number, case in enumerate(cases):
        foreseen[case["fills"]].append(days[number] is not None and days[number] <= FORECAST_DAYS)
    show_share("disks that fill, foreseen", foreseen[True], "95%")
    show_share("the other disks, foreseen", foreseen[False], "2%")


def score_questions(file):
    def is_answered(line):
        flags = "--source", "continuity", "--max", "5", "--json"
        hits = json_lines(home.ok("anna-recall", *flags, "--", line["question"], at=line["now"]))
        return any(hit["id"] in line["evidence"] for hit in hits)

    with furnished_home() as home:
        home.ok("anna-continuity", "ingest", file.with_name(file.name.replace(".questions.", ".messages.")))
        show_share(f"{file.name}, in the first five", list(map(is_answered, read_lines(file))), "85%")


def measure(options):
    if not options.cases:
        print("the scores need --cases, a folder that docs/performance.md describes")
        return
    for pattern, read in ("when*.jsonl", read_time), ("every*.jsonl", fire_repeat):
        for file in sorted(options.cases.glob(pattern)):
            cases = read_lines(file)
            show_readings(file, cases, side_by_side(read, cases))
    scorers = {
        "gate*.jsonl": score_gate,
        "disks*.jsonl": score_disks,
        "recall-homelab/*.questions.jsonl": score_questions,
    }
    for pattern, score in scorers.items():
        for file in sorted(options.cases.glob(pattern)):
            score(file)
