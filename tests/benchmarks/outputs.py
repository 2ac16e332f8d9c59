"""How well the machine check judges real output of smartctl, md, zpool, df and meminfo. It needs --cases."""

import re
from datetime import datetime

from benchmarks.tools import furnished_home, read_lines, show
from support.machine import StandIn

MARKS = ("⛔", "⚠", "OK")


def arrange_smart(box, text):
    box.smart(sda=text)


def arrange_mdstat(box, text):
    box.write("/proc/mdstat", text)


def arrange_meminfo(box, text):
    box.write("/proc/meminfo", text)


def arrange_df(box, text):
    """A sample has no mount table, so the check must do without."""
    box.write("/proc/mounts", "")
    box.write("/answers/df-P", text)


def arrange_zpool(box, text):
    """It is judged on the day when it was taken, since the age of a scrub counts."""
    pages = re.split(r"(?m)^(?= *pool: )", text)[1:]
    heads = [re.search(r"pool: (\S+)\s+state: (\S+)", page) for page in pages]
    box.pools(**{head[1]: (f"{head[2]}\t10%", head.string) for head in heads})
    dates = [datetime.strptime(date, "%c") for date in re.findall(r"(?m) on (\w{3} \w{3} .* \d{4})$", text)]
    box.home.now = max(dates, default=None)


# How each kind of sample is put on the stand-in, and the part of the check that judges it.
KINDS = {
    "smart": (arrange_smart, "smart"),
    "mdstat": (arrange_mdstat, "md"),
    "meminfo": (arrange_meminfo, "memory"),
    "df": (arrange_df, "mounts"),
    "zpool": (arrange_zpool, "pools"),
}


def worst(findings):
    return min((found["mark"] for found in findings), key=MARKS.index, default="OK")


def verdicts(folder, label):
    """The name, the mark given and the marks that are right, for a sample or for each of its arrays."""
    arrange, part = KINDS[label["kind"]]
    with furnished_home() as home:
        box = StandIn(home)
        arrange(box, (folder / label["file"]).read_text(encoding="utf-8-sig"))
        seen = box.look()
    if "each" in label:
        for name, mark in label["each"].items():
            yield f"{label['file']}, {name}", worst(seen.of(f"md:{name}")), [mark]
    else:
        own = [found for found in seen if found["part"] == part]
        yield label["file"], worst(own), [label["expected"], *label.get("also", [])]


def measure(options):
    if not options.cases:
        print("the score of real outputs needs --cases, a folder that docs/performance.md describes")
        return
    folder = options.cases / "outputs"
    results = [result for label in read_lines(folder / "labels.jsonl") for result in verdicts(folder, label)]
    wrong = [(name, mark, right) for name, mark, right in results if mark not in right]
    show("real outputs, judged as labelled", f"{len(results) - len(wrong)} of {len(results)}", "all")
    for name, mark, right in wrong:
        print(f"  {name} is {mark}, and is labelled {' or '.join(right)}")
