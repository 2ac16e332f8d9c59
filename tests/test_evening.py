"""anna-evening, with the real `claude` and a scripted API."""

import json
import re

import pytest

from support.model import text_of

NIGHT = "2026-11-06 01:00"


@pytest.fixture
def home(home):
    home.ok("anna-record", "init")
    return home


def day(home, date, *lines):
    entries = [{"ts": f"{date}T12:00:00+00:00", "from": source, "text": text} for source, text in lines]
    home.write(home.state / f"stream/{date}.jsonl", "".join(json.dumps(entry) + "\n" for entry in entries))


def draft(home, name, text="- 12:00 you: hello\n"):
    return home.write(home.state / "drafts" / name, text)


def folded(home):
    file = home.state / "stream/.folded"
    return [name.removesuffix(".jsonl") for name in file.read_text().split()] if file.exists() else []


def offered(request):
    asked = "\n".join(map(text_of, request["messages"]))
    return list(dict.fromkeys(re.findall(r"/(?:drafts|stream)/([\w-]+\.(?:md|jsonl))", asked)))


def test_with_nothing_to_fold_there_is_no_run(home):
    assert re.fullmatch(r"\S+ evening: no drafts, no stream, no run\n", home.ok("anna-evening"))


def test_routine_days_start_no_model(home, model):
    day(home, "2026-11-04", ("anna-day", "open: started"), ("anna-run", "morning exit=0"), ("clock", "fired"))
    day(home, "2026-11-05", ("headless:curiosity", "no question"), ("anna-backup", "saved"))
    day(home, "2026-11-06", ("session", "you: today is not over"))
    assert "no run" in home.ok("anna-evening", at=NIGHT)
    assert model.requests == []
    assert folded(home) == ["2026-11-04", "2026-11-05"]


def test_missed_days_are_folded_and_only_what_was_named_is_retired(home, model, telegram):
    day(home, "2026-10-30", ("bot", "you: the boiler is loud"))
    day(home, "2026-11-02", ("anna-watch", "⛔ pool: degraded"))
    day(home, "2026-11-05", ("session", "you: hello"))
    done, skipped = draft(home, "2026-11-05-1200-a-1.md"), draft(home, "2026-11-05-1200-a-10.md")

    def answer(_):
        draft(home, "2026-11-06-0100-late-1.md")
        return (
            f"The log said\nFOLDED: {skipped.name}\nbut I could not read that one.\n\n"
            f"**FOLDED:** `{done}`, 2026-10-30.jsonl, 2026-11-06-0100-late-1.md, 2026-11-05.jsonl."
        )

    model.script["Fold these files"] = [answer]
    assert home.run("anna-evening", at=NIGHT).returncode == 1
    assert len(offered(model.requests[-1])) == 5
    assert folded(home) == ["2026-10-30", "2026-11-05"]
    assert (done.exists(), skipped.exists()) == (False, True)
    assert "1 draft and 1 daily log must wait" in telegram.texts[0]

    model.script["Fold these files"] = [lambda request: "FOLDED: " + " ".join(offered(request))]
    home.ok("anna-evening", at=NIGHT)
    assert offered(model.requests[-1]) == [skipped.name, "2026-11-06-0100-late-1.md", "2026-11-02.jsonl"]
    assert not list(home.state.glob("drafts/*.md"))


def test_a_backlog_goes_in_several_runs_and_a_failed_run_retires_nothing(home, model, telegram):
    names = [draft(home, f"2026-11-0{n}-1200-a-1.md", "word " * 40_000).name for n in (1, 2, 3)]
    model.script["Fold these files"] = [
        lambda request: f"FOLDED: {' '.join(names)}" if offered(request) == names[:1] else 401
    ]
    assert home.run("anna-evening", at=NIGHT).returncode == 1
    assert sorted(file.name for file in home.state.glob("drafts/*.md")) == names[1:]
    assert not any(names[2] in offered(request) for request in model.requests)
    assert any("2 drafts must wait for the next night" in line["text"] for line in home.stream())
    assert [text[:24] for text in telegram.texts] == ["⚠ The evening run failed"]


def test_it_takes_no_arguments(home):
    assert "--help" in home.refused("anna-evening", "now")
