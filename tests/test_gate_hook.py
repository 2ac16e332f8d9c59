"""What the gate holds, and where. Every command here is only a string to classify."""

import json
import random
import shlex
from itertools import product

import pytest

from support.gate import classify, need_of
from support.home import ROOT, script

CASES = [json.loads(line) for line in (ROOT / "tests/cases/gate.jsonl").read_text().splitlines()]
# Loads the script once, and answers --explain for each command.
EXPLAIN_ALL = """
import json, runpy, sys
main = runpy.run_path(sys.argv[1])["main"]
for command in json.load(sys.stdin):
    sys.argv[1:] = ["--explain", command]
    main()
"""
WRAPPERS = [
    lambda text: f"true | {{ {text}\n}} | cat",
    lambda text: f"date && (\n{text}\n) || true",
    lambda text: f"for n in 1 2; do\n{text}\ndone",
    lambda text: f"while true; do\n{text}\ndone > /dev/null",
    lambda text: f"if true; then :; else\n{text}\nfi",
    lambda text: f"case x in\ny) : ;;\n*) {text}\n;;\nesac",
    lambda text: f'echo "said $( {text}\n)"',
    lambda text: f"cat <( {text}\n)",
    lambda text: f"check() {{\n{text}\n}}",
    lambda text: f"bash <<'END{len(text)}'\n{text}\nEND{len(text)}",
    lambda text: f"cat <<END{len(text)}\n$( {text}\n)\nEND{len(text)}",
    lambda text: f'job={shlex.quote(text)}; sh -c "$job"',
    lambda text: f"eval {shlex.quote(text)}",
    lambda text: f"bash <<< {shlex.quote(text)}",
    lambda text: f"sudo -u root sh -c {shlex.quote(text)}",
    lambda text: f"env -i A=1 nohup timeout 5 bash -ec {shlex.quote(text)}",
    lambda text: f"ls | xargs -n1 sh -c {shlex.quote(text)}",
    lambda text: f"find . -name x -exec sh -c {shlex.quote(text)} \\;",
    lambda text: f"ssh -p 22 sam@box {shlex.quote(text)}",
    lambda text: f"docker exec -it -u 0 app sh -c {shlex.quote(text)}",
]
SCRAPS = r"""
    ' " ` \ $ $( ) ( (( )) ${ } { [[ ]] < > << <<- <<< >& | || & && ; ;; # = * ~ - -- $' <( >( \x {} x=
    $x "$@" if then fi for in do done case esac function time sudo ssh sh -c eval xargs -I find -exec cd rm E
"""


def explain(home, *commands):
    answers = home.ok("python3", "-c", EXPLAIN_ALL, script("anna-gate-hook"), stdin=json.dumps(commands))
    return dict(zip(commands, answers.splitlines(), strict=True))


def hosts(answer):
    return set(answer.removeprefix("hold ").partition(": ")[0].split(",")) if answer != "pass" else set()


def test_explain_prints_one_line_and_runs_nothing(home):
    assert home.ok("anna-gate-hook", "--explain", "touch made") == "pass\n"
    assert home.ok("anna-gate-hook", "--explain", "ssh nas ls --help; ssh nas reboot").startswith(
        "hold nas: "
    )
    assert not (home.path / "made").exists()
    assert "one command" in home.refused("anna-gate-hook", "--explain", "sudo", "reboot")


def test_the_labelled_commands_and_their_hosts(home):
    answers = explain(home, *(case["command"] for case in CASES))
    assert len(CASES) > 100
    assert [case for case in CASES if hosts(answers[case["command"]]) != set(case.get("hosts", []))] == []


def test_the_tools_of_a_home_lab_with_their_short_verbs(home):
    lines = (ROOT / "tests/cases/gate-tools.txt").read_text().splitlines()[1:]
    wanted = {line[5:].replace("⏎", "\n"): line[:4] for line in lines}
    assert {command: answer[:4] for command, answer in explain(home, *wanted).items()} == wanted


def test_what_each_call_of_a_home_lab_needs(home):
    lines = (ROOT / "tests/cases/gate-lab.txt").read_text().splitlines()[2:]
    wanted = {line[5:]: line[:4] for line in lines}
    found = {command: need_of(judgment) for command, judgment in classify(home, *wanted).items()}
    assert len(wanted) > 500
    wrong = {command: need for command, need in found.items() if need != wanted[command]}
    assert {call: need for call, need in wrong.items() if (wanted[call], need) != ("call", "ruin")} == {}


def test_an_unknown_program_elsewhere_passes_only_if_it_plainly_asks(home):
    chance = random.Random(27)
    places = [
        "ssh nas {}",
        "docker exec app {}",
        "ssh pve pct exec 101 -- {}",
        "kubectl exec web -- {}",
        "sudo {}",
    ]
    nouns = ["", "volume", "admin user", "--config /etc/x.yml queue"]
    verbs = {"pass": ["list", "status", "show x", "get-state"], "call": ["", "sync", "frob x", "check --fix"]}
    verbs["ruin"] = ["purge", "item:delete 4", "list --prune", "history clear", "-removeold"]
    wanted = {}
    for need, place, noun in product(verbs, places, nouns):
        program = "".join(chance.choices("bdfgkqvxz", k=7))
        wanted[place.format(f"{program} {noun} {chance.choice(verbs[need])}")] = need
    assert {command: need_of(judgment) for command, judgment in classify(home, *wanted).items()} == wanted


def test_a_file_in_the_home_is_not_lost_unasked(home):
    for name in "taxes.ods", "anna-record/hosts/nas.md", ".cache/thumb.png":
        home.write(name, "something")
    wanted = {
        "rm taxes.ods": "ruin",
        ": > taxes.ods": "ruin",
        "date > taxes.ods": "call",
        "mv /tmp/new.ods taxes.ods": "call",
        'python3 -c \'open("taxes.ods", "w")\'': "call",
        "date >> taxes.ods; sed -i s/a/b/ taxes.ods; cp taxes.ods taxes.bak; date > new.txt": "pass",
        "date > anna-record/hosts/nas.md; rm .cache/thumb.png": "pass",
    }
    assert {command: need_of(judgment) for command, judgment in classify(home, *wanted).items()} == wanted


def test_where_a_change_lands(home):
    wanted = {
        "ssh ADMIN@NAS reboot": {"nas"},
        "ssh localhost reboot": {"local"},
        "ssh nas curl -d on http://127.0.0.1:8123/api": {"nas"},
        "ssh nas reboot; reboot": {"nas", "local"},
        "H=pi; test -e x && H=nas; ssh $H reboot": {"pi", "nas"},
        "DOCKER_HOST=ssh://nas docker stop plex": {"nas"},
        "nixos-rebuild switch --target-host root@pi": {"pi"},
        "ansible-playbook site.yml --limit nas,pi": {"nas", "pi"},
        "mysql -p -h db1 -e 'drop table t'": {"db1"},
        "ssh nas uptime > /etc/motd": {"local"},
        "ssh $(cat host) reboot": {"unknown"},
        "echo 'left open": {"unknown"},
        "sudo frobnicate": {"local"},
        "ssh nas \\\r\n  reboot\r\n": {"nas"},
    }
    assert {command: hosts(answer) for command, answer in explain(home, *wanted).items()} == wanted


def test_a_wrapped_change_stays_held(home):
    chance = random.Random(4)
    changes = [case["command"] for case in CASES if case["expect"] == "hold"]
    commands = [wrap(chance.choice(changes)) for wrap in WRAPPERS for _ in range(10)]
    for command in changes * 4:
        for wrap in chance.choices(WRAPPERS, k=chance.randint(2, 4)):
            command = wrap(command)
        commands.append(command)
    answers = explain(home, *commands)
    assert [c for c, answer in answers.items() if answer == "pass" or "cannot follow" in answer] == []


def test_a_wrapped_read_still_passes(home):
    reads = ["zpool status -x", "docker ps | grep 'rm -rf'", 'echo "sudo reboot"']
    commands = [
        outer(inner(read)) for read, outer in zip(reads * 7, WRAPPERS, strict=False) for inner in WRAPPERS
    ]
    assert [command for command, answer in explain(home, *commands).items() if answer != "pass"] == []


def test_any_text_gets_an_answer(home):
    chance, commands, pieces = random.Random(7), [], [*SCRAPS.split(), "\n", "\0", "é"]
    for case in CASES * 4:
        text = case["command"]
        for _ in range(chance.randint(1, 4)):
            at = chance.randrange(len(text) + 1)
            text = text[:at] + chance.choice(pieces) + text[at + chance.choice([0, 1, 9]) :]
        scraps = chance.choices(pieces, k=chance.randint(1, 9))
        commands += [text, "".join(scrap + chance.choice(["", " ", " ", "\n"]) for scrap in scraps)]
    answers = explain(home, *dict.fromkeys(commands))
    assert {answer[:4] for answer in answers.values()} == {"pass", "hold"}


def test_a_command_too_big_to_follow_is_held(home):
    commands = ["echo " + "$(" * 5000, "a=xx;" + "a=$a$a;" * 80, "true;" * 300_000, "sudo " * 3000 + "ls"]
    assert all("cannot follow" in answer for answer in explain(home, *commands).values())


def test_users_add_rules_and_aliases(home):
    rules = """
        [aliases]
        nas = ["192.168.1.5", "NAS.lan"]
        [tools.sprinkler]
        hold = "water|open"
        host = "--at"
        values = "--at"
        [tools.git]
        hold = "push"
        [tools."report.sh"]
        rest = "read"
    """
    home.write(".config/anna/gate.toml", "\ufeff" + rules.replace("\n", "\r\n"))
    wanted = {
        "ssh root@192.168.1.5 reboot; ssh nas.lan reboot": {"nas"},
        "sprinkler --at garden water 5": {"garden"},
        "sprinkler forecast": set(),
        "git push": {"local"},
        "git reset --hard": {"local"},
        "git pull": set(),
        "sudo ./report.sh": set(),
    }
    assert {command: hosts(answer) for command, answer in explain(home, *wanted).items()} == wanted


@pytest.mark.parametrize(
    ("text", "named"),
    [("exact = yes", "line 1"), ('exact = "yes"', "exact"), ('[tools.x]\nhodl = "y"', "tools.x")],
)
def test_explain_refuses_a_bad_rules_file(home, text, named):
    home.write(".config/anna/gate.toml", text)
    line = home.refused("anna-gate-hook", "--explain", "ls")
    assert "gate.toml" in line and named in line


def test_a_held_command_stays_held_when_it_is_moved_into_a_script(home):
    chance = random.Random(16)
    changes = [case for case in CASES if case["expect"] == "hold"]
    ways = ["bash {}", "{}", ". {}", "sh < {}", "cat {} | bash", "timeout 9 {} now", "bash {}.outer"]
    ways += ["python3 {}.py", "make -f {}.mk"]
    wanted = {}
    for number, case in enumerate(changes):
        file = home.write(f"jobs/{number}", f"#!/bin/sh\nset -e\n{case['command']}\n", 0o700)
        home.write(f"{file}.outer", f'"$(dirname "$0")/{number}"')
        home.write(f"{file}.py", f"import os\nos.system({case['command']!r})\n")
        home.write(f"{file}.mk", f"JOB = {file}\nall: first\n\t@echo done\nfirst:\n\t$(JOB)\n")
        wanted[chance.choice(ways).format(file)] = set(case["hosts"])
    assert {command: hosts(answer) for command, answer in explain(home, *wanted).items()} == wanted


def test_scripts_are_read_to_a_stated_depth_and_size(home):
    home.write("restart-report.sh", "zpool status\nssh pi uptime\n", 0o700)
    home.write(
        "Makefile",
        "status:\n\tssh nas uptime\ndeploy: status\n\tssh $(HOST) \\\n\t  sudo reboot\nHOST ?= nas\n",
    )
    home.write("loop.sh", "bash loop.sh")
    home.write("big.sh", "true\n" * 60_000)
    home.executable(home.programs / "tidy", "ssh pi sudo reboot")
    wanted = {
        "./restart-report.sh": set(),
        "ssh nas bash -s < restart-report.sh": set(),
        "sudo bash restart-report.sh": set(),
        "make": set(),
        "make deploy": {"nas"},
        "make deploy HOST=pve": {"pve"},
        "tidy": {"pi"},
        "bash loop.sh": {"unknown"},
        "bash big.sh": {"local"},
        "restic -r sftp:u@nas:/r forget 1a2b": {"nas"},
        f"git -C {ROOT} checkout HEAD~5": {"local"},
    }
    assert {command: hosts(answer) for command, answer in explain(home, *wanted).items()} == wanted
    assert home.ok("anna", "gate", "--explain", "make deploy").startswith("hold nas: ")
