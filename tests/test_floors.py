"""lib/commands.toml against the scripts themselves: no circle, no upward call, no private file read."""

import ast
import re
import tomllib

import pytest

from support.home import ROOT, SCRIPT_FOLDERS

TABLE = tomllib.loads((ROOT / "lib/commands.toml").read_text())
LISTED = {name: facts for floor in TABLE["floors"].values() for name, facts in floor.items()}
SOURCES = {file.name: file.read_text() for folder in SCRIPT_FOLDERS for file in (ROOT / folder).iterdir()}
PLUGINS = {
    file.name: file.read_text() for folder in ("checks", "senders") for file in ROOT.glob(f"lib/{folder}/*")
}
WAITS = {"sibling", "ask", "ask_json", "ask_lines"}
# They name a script by a variable: one of these.
BY_VARIABLE = {
    "anna-act": {"anna-approve", "anna-changes", "anna-clock", "anna-pause", "anna-status", "anna-watch"},
    "anna-forget": {name for name, facts in LISTED.items() if "scrub" in facts},
}


def calls_in(source):
    """The scripts that this source waits on, and those whose path it only asks for."""
    waited, located = set(), set()
    for node in ast.walk(ast.parse(source)):
        if not isinstance(node, ast.Call) or not isinstance(node.func, ast.Attribute):
            continue
        name = getattr(node.args[0], "value", None) if node.args else None
        if ast.unparse(node.func) == "cfg.notify":
            waited.add("anna-notify")
        elif name in LISTED and node.func.attr in WAITS:
            waited.add(name)
        elif name in LISTED and node.func.attr == "script":
            located.add(name)
    return waited, located


def needed_by(name, source):
    waited, located = calls_in(source)
    return waited | BY_VARIABLE.get(name, set()) | (located - {name})


def upward_calls(name, source):
    below = list(LISTED)[: list(LISTED).index(name)]
    return needed_by(name, source) - set(below) - set(LISTED[name].get("starts", []))


def test_every_script_has_a_floor_and_a_group():
    assert list(TABLE["floors"]) == ["tools", "stores", "facts", "sessions", "fronts"]
    assert sorted(LISTED) == sorted(SOURCES)
    assert {facts["group"] for facts in LISTED.values()} == set(TABLE["groups"])


@pytest.mark.parametrize("name", sorted(SOURCES))
def test_a_script_waits_only_on_those_before_it(name):
    assert upward_calls(name, SOURCES[name]) == set()


def test_no_two_scripts_call_each_other():
    needs = {name: needed_by(name, source) for name, source in SOURCES.items()}
    assert [(name, other) for name in needs for other in needs[name] if name in needs[other]] == []


def test_the_table_excuses_only_what_a_script_really_starts():
    for name, facts in LISTED.items():
        assert set(facts.get("starts", [])) <= needed_by(name, SOURCES[name]), name


def test_only_commands_are_on_the_path_and_they_are_few():
    assert len(list((ROOT / "bin").iterdir())) <= 48


def test_an_upward_call_and_a_circle_are_noticed():
    assert upward_calls("anna-checks", 'cfg.ask("anna-doctor")') == {"anna-doctor"}
    assert upward_calls("anna-clock", 'cfg.sibling("anna-clock", "tick")') == {"anna-clock"}
    assert upward_calls("anna-when", 'cfg.notify("hello")') == {"anna-notify"}
    assert upward_calls("anna-record", 'cfg.run([cfg.script("anna-watch")], 5)') == {"anna-watch"}


def test_checks_and_senders_call_no_script():
    assert {name for name, source in PLUGINS.items() if any(calls_in(source))} == set()


def test_no_script_loads_another():
    assert [
        name for name, source in (SOURCES | PLUGINS).items() if re.search("runpy|importlib", source)
    ] == []


def test_ssh_is_called_in_one_place():
    assert [name for name, source in (SOURCES | PLUGINS).items() if "BatchMode" in source] == []


def test_a_state_file_is_private_unless_the_table_shares_it():
    users = {}
    for name, source in (SOURCES | PLUGINS).items():
        for place in re.findall(r'STATE(?: / |\.glob\()f?"([^"]+)"', source):
            top = re.sub(r"\{.*?\}|\*", "*", place.split("/")[0])
            users.setdefault(top, set()).add(name)
    shared = {top: names for top, names in users.items() if len(names) > 1}
    assert shared == {top: set(names) for top, names in TABLE["shared"].items()}


def test_every_store_that_is_said_to_keep_text_can_erase_it():
    can = {name for name, source in SOURCES.items() if "scrub=scrub" in source}
    assert can == {name for name, facts in LISTED.items() if "scrub" in facts}
