"""What the helper offers, and what every script gets from its run() and write_atomic()."""

import ast
import json
import re

import pytest

from support.home import ROOT, SCRIPT_FOLDERS, wait_for

DOCUMENTED = {"CFG", "get", "path", "TZ", "USER", "NAME", "STATE", "RECORD", "redact"}


def python(home, code):
    return home.run("python3", "-c", f"import anna_cfg as cfg, json\n{code}", cwd=ROOT / "lib")


@pytest.mark.parametrize(
    ("shell", "status", "out", "reason"),
    [
        ("sleep 600 & echo one; echo two >/dev/stdout", 0, "one\ntwo\n", "exit 0"),
        ("trap '' TERM; echo one; sleep 600", 124, "one\n", "timed out after 2 s"),
        ("yes", 125, "y\n" * 50, "printed more than 100 bytes"),
        (r"printf '\377'; echo no >&2; exit 3", 3, "\ufffd", "no"),
    ],
)
def test_a_child_is_bounded_and_leaves_no_process(home, shell, status, out, reason):
    code = f"r = cfg.run(['sh', '-c', {shell!r}], 2, 'unread' * 99999, output_max=100)"
    result = python(home, code + "\nprint(json.dumps([r.returncode, r.stdout, cfg.reason(r)]))")
    assert json.loads(result.stdout) == [status, out, reason]
    wait_for(lambda: not home.processes())


def test_a_write_that_runs_out_of_room_leaves_the_old_file(home):
    file = home.write("folder/file", "old")
    code = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))"
    result = python(home, f"{code}\ncfg.main(lambda: cfg.write_atomic(cfg.Path({str(file)!r}), 'x' * 999))")
    assert (result.returncode, len(result.stderr.splitlines())) == (1, 1)
    assert [(kept.name, kept.read_text()) for kept in file.parent.iterdir()] == [("file", "old")]


def test_all_names_what_is_public_and_scripts_use_nothing_else(home):
    source = (ROOT / "lib/anna_cfg.py").read_text()
    defined = set()
    for node in ast.parse(source).body:
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            defined.add(node.name)
        elif isinstance(node, ast.Assign | ast.AnnAssign):
            names = (name for name in ast.walk(node) if isinstance(name, ast.Name))
            defined |= {name.id for name in names if isinstance(name.ctx, ast.Store) and name.id.isupper()}
    offered = set(json.loads(python(home, "print(json.dumps(cfg.__all__))").stdout))
    assert offered == {name for name in defined if not name.startswith("_")} - {"TYPE_CHECKING"}
    assert offered >= DOCUMENTED
    folders = *SCRIPT_FOLDERS, "lib/checks", "lib/senders", "lib/machine"
    scripts = [file for folder in folders for file in (ROOT / folder).rglob("*") if file.is_file()]
    assert [file.name for file in scripts if re.search(r"\bcfg\._", file.read_text())] == []
