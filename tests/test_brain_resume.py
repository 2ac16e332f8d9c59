"""How anna-brain resumes, with pytest-subprocess playing each launch, so that no real one has to crash."""

import json
import runpy
import sys
import uuid

import pytest

from support.home import script

SESSION = str(uuid.UUID(int=1))


@pytest.fixture
def brain(home, monkeypatch, fp):
    """The script's functions, loaded in this home, with nobody at the keyboard and no pause between tries."""
    monkeypatch.setattr("os.environ", dict(home.env))
    monkeypatch.delitem(sys.modules, "anna_cfg", raising=False)
    names = runpy.run_path(script("anna-brain"))["supervise"].__globals__
    del sys.modules["anna_cfg"]
    names["choice"] = lambda: ""
    return names


def launch(*more):
    return [script("anna-launch"), "--role", "brain", "--name=anna", "--session", SESSION, *more]


def test_a_conversation_is_resumed_once_it_has_a_transcript_and_not_after_a_stop(home, brain, fp):
    transcript = f".claude/projects/home/{SESSION}.jsonl"
    fp.register(launch(), returncode=1, callback=lambda _: home.write(transcript, ""))
    fp.register(launch("--resume"), callback=lambda _: home.write(home.state / "brain-stop", ""))
    brain["supervise"]("anna", SESSION)
    assert [list(map(str, call)) for call in fp.calls] == [launch(), launch("--resume")]
    assert not (home.state / "brain-stop").exists()


def test_three_quick_exits_end_in_a_shell_and_say_why(home, brain, fp):
    fp.register(launch(), returncode=7, occurrences=3)
    brain["become_shell"] = lambda *_: sys.exit()
    with pytest.raises(SystemExit):
        brain["supervise"]("anna", SESSION)
    assert len(fp.calls) == 3
    assert (
        "3 times in a row, last with status 7" in json.loads((home.state / "brain.json").read_text())["error"]
    )
    assert home.stream()[-1]["text"].startswith("⚠ The brain is down")
