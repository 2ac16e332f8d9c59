"""anna-brain between launches. A stand-in plays a `claude` that exits; tests/test_day.py has the real one."""

import json

import pytest

from support.home import wait_for
from support.model import stand_in

SESSION = "2b1f6c1e-1d2a-4c43-9f0e-3a7d5e8b9c10"


@pytest.fixture
def home(home):
    stand_in(home, 'echo "$*" >>~/launches; echo "no such luck"; exit 3')
    home.env["SHELL"] = str(home.executable("shell", "echo in the shell"))
    return home


def launches(home):
    return (home.path / "launches").read_text().splitlines()


def test_three_quick_exits_are_a_crash_loop(home, telegram):
    home.write(f".claude/projects/-home-sam/{SESSION}.jsonl", "{}\n")
    home.configure(day={"remote_control": True})
    shown = home.ok("anna-brain", "Anna-1", SESSION, stdin="\n\n\n\n")
    assert len(launches(home)) == 3
    for flag in f"--resume {SESSION}", "--dangerously-skip-permissions -n Anna-1", "--remote-control":
        assert flag in launches(home)[-1]
    assert f"claude --resume {SESSION}" in shown
    assert shown.endswith("in the shell\n")
    assert "The brain is down" in telegram.texts[0]


def test_a_session_without_a_transcript_starts_again_under_its_id(home):
    shown = home.ok("anna-brain", "Anna-1", stdin="x\nS")
    first, second = launches(home)
    assert first == second
    assert f"anna-brain Anna-1 {first.split('--session-id ')[1].split()[0]}" in shown
    assert shown.endswith("in the shell\n")


@pytest.mark.slow
def test_it_resumes_by_itself_and_refuses_a_second_brain(home):
    stand_in(home, "echo >>~/launches; [ $(wc -l <~/launches) = 1 ] || sleep 600")
    brain = home.start("anna-brain", "Anna-1", at="2026-11-05 08:30", env={"FAKETIME": "+0 x3"})
    wait_for(lambda: (home.path / "launches").exists())
    assert "already running" in home.refused("anna-brain", "Anna-2")
    wait_for(lambda: len(launches(home)) == 2)
    assert "Anna-1 ended" in home.ok("anna-day", "stop")
    assert brain.wait(60) == 143


@pytest.mark.parametrize("marker", [False, True])
def test_q_or_the_stop_marker_closes_the_window(home, marker):
    if marker:
        home.write(home.state / "brain-stop", "")
    assert ("Resuming" in home.ok("anna-brain", "Anna-1", stdin="q")) != marker
    assert len(launches(home)) == 1
    assert not (home.state / "brain-stop").exists()
    assert json.loads(home.ok("anna-day", "status"))["brain"] == "stopped"


@pytest.mark.parametrize("args", [[" "], ["Anna-1", "../x"], ["Anna-1", SESSION, "more"]])
def test_wrong_arguments_are_refused(home, args):
    assert "anna-brain --help" in home.refused("anna-brain", *args)
