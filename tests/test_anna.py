"""anna: the front door."""

import json
import re

import pytest

from support.brain import Brain
from support.home import ROOT, wait_for
from support.nix import commit_all, copy_project

HEADINGS = [
    "How I feel:",
    "## Needs action today",
    "## Watch",
    "## Done since last handoff",
    "## Could not verify",
]


@pytest.mark.slow
def test_start_works_from_a_plain_clone_with_only_python_and_git(home):
    clone = home.base / "my projects/anna"
    home.git("clone", "--quiet", commit_all(home, copy_project(home.base / "upstream")), clone, cwd=home.base)
    for _ in range(2):
        said = home.ok(clone / "bin/anna", "start")
        assert all(heading in said for heading in HEADINGS)
        assert "No systemd user manager" in said and "Without Claude Code" in said
        assert f"{home.path}/bin is not on your PATH" in said
        assert said.splitlines()[-1].startswith("Next: install Claude Code and GNU screen")
        assert "\033" not in said
    assert "already installed" in said
    assert "Turned off" in home.ok(home.path / "bin/anna", "stop")


def test_start_turns_the_timers_on_and_stop_turns_them_off(home, systemd):
    assert "On: anna-clock, anna-morning, anna-digest, anna-watch." in home.ok("anna", "start")
    systemd.ctl("start", "--no-block", "anna-morning.service")
    (report,) = wait_for(lambda: list(home.record.glob("journal/handoffs/*-morning.md")))
    assert "How I feel:" in report.read_text()
    home.ok("anna", "stop")
    assert systemd.ctl("list-units", "--no-legend", "--state=active,activating", "anna-*") == ""


@pytest.mark.slow
def test_start_opens_the_brain_once_and_stop_closes_it(home, model):
    def status():
        return json.loads(home.ok("anna", "day", "status"))

    Brain(home)
    assert "screen -dr anna" in home.ok("anna", "start").splitlines()[-1]
    opened = status()
    home.ok("anna", "start")
    assert (opened["brain"], opened["session"]) == ("running", status()["session"])
    home.ok("anna", "stop")
    assert status()["brain"] == "stopped"


@pytest.mark.slow
def test_start_leaves_the_bypass_question_to_the_user(home, model):
    Brain(home, accepted=False)
    *_, last = said = home.ok("anna", "start").splitlines()
    assert any("Bypass Permissions" in line and "screen -dr anna" in line for line in said)
    assert last.startswith("Next: see to the brain")


def test_start_refuses_a_bad_config_and_installs_nothing(home):
    home.write(home.config_file, '[day]\nclsoe = "01:00"\n')
    assert "day.clsoe" in home.refused("anna", "start")
    assert not (home.path / "bin").exists()
    assert "clock" in home.ok("anna", "help")


def test_bare_anna_is_the_brief(home):
    assert HEADINGS[0] in home.ok("anna")
    assert not (home.path / "bin").exists()


def test_a_command_gets_its_arguments_and_gives_its_status(home):
    home.ok("anna", "stream", "add", "--", "--help is $(only) text")
    assert home.stream()[-1]["text"] == "--help is $(only) text"
    assert home.run("anna", "config", "no.such").returncode == 2
    assert home.ok("anna", "backlog-age") == home.ok("backlog-age")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["clokc"], "did you mean clock?"),
        (["help", "../hooks/anna-gate-verdict"], "is not a command"),
        (["gate-verdict"], "is not a command"),
        (["stop", "now"], "takes no arguments"),
    ],
)
def test_a_wrong_word_is_refused(home, words, message):
    assert message in home.refused("anna", *words)


def test_help_lists_every_command_and_explains_each(home):
    screen = home.ok("anna", "help").splitlines()
    assert len(screen) <= 24 and max(map(len, screen)) <= 80
    assert {"alert", "lab", "status", "doctor"} <= {line.split()[0] for line in screen}
    listed = re.findall(r"(?m)^  (\S+)", home.ok("anna", "help", "--all"))
    assert re.fullmatch(r"anna \d+\.\d+\.\d+\n", home.ok("anna", "--version"))
    assert sorted(listed) == sorted(file.name.removeprefix("anna-") for file in ROOT.glob("bin/*-*"))
    assert home.ok("anna", "help", "clock") == home.ok("anna-clock", "--help")
    assert "usage: anna\n" in home.ok("anna", "start", "--help")
    assert not home.config_file.exists()


@pytest.mark.parametrize(
    ("line", "offered"),
    [
        ("anna sto", ["stop"]),
        ("anna help clo", ["clock"]),
        ("anna record pu", ["pull", "push"]),
        ("anna clock add --p", ["--ping"]),
        ("anna clock list --", ["--all", "--json"]),
        ("anna install --settings b", ["bot", "brain"]),
        ("anna nothing x", []),
    ],
)
def test_bash_completes_commands_verbs_and_options(home, line, offered):
    script = """source "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1))
        _anna "$1" "${!#}"; echo "${COMPREPLY[@]}" """
    path = {"PATH": f"{ROOT}/bin:{home.env['PATH']}"}
    assert (
        home.ok("bash", "-c", script, ROOT / "lib/completion.bash", *line.split(), env=path).split()
        == offered
    )
