"""The manual's examples run, it leaves nothing out, and every command keeps the same manners."""

import json
import os
import re
import subprocess
import textwrap
import tomllib
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.home import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
STEPS = sorted(ROOT.glob("lib/exec/*"))
COMMANDS, HOOKS = sorted(ROOT.glob("bin/[a-z]*")), sorted(ROOT.glob("hooks/[a-z]*"))
OWN = re.compile(r"(?:echo .*\| )?(?:bin/|hooks/)?(?:anna|backlog-age)\b")
# Each of these has a test of its own, with what it needs.
NOT_RUN = {
    "a placeholder": r"SESSION|^anna-window|--snapshot|watch \w+ (nas|dock)|(history|edit) nas",
    "another host": r"--ssh|sftp:",
    "a terminal, or it never ends": r"^anna-launch (?!--hook-status)|^anna-tg-direct|^anna-brain ",
    "the user's own input": r"setup-phone$|setup-phone  |^anna forget",
    "this machine's daemons": r"add-check machine",
    "a backup repository": r"^anna-backup",
}


def blocks(page, language):
    found = re.findall(rf"^( *)```{language}\n(.*?)^\1```$", page.read_text(), re.M | re.S)
    return [textwrap.dedent(text) for _, text in found]


def can_run(line):
    return OWN.match(line) and not any(re.search(pattern, line) for pattern in NOT_RUN.values())


def examples(page):
    """Each of Anna's commands on the page, with the output that is shown for it."""
    found = [(line, "") for block in blocks(page, "sh") for line in block.splitlines()]
    for block in blocks(page, "console"):
        found += re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", block, re.M)
    return [(line, shown) for line, shown in found if can_run(line)]


def shape(text):
    return re.sub(r"#\w{4}|\d+|o(?:n|ff)line", "_", text)


@pytest.fixture
def shell(home, telegram):
    """Run a line as typed in the clone, on a machine where Anna is installed."""
    home.ok("anna-install")
    home.env["PATH"] += f":{home.path}/bin"
    clone = home.base / "clone"
    clone.mkdir()
    for folder in "bin", "hooks":
        (clone / folder).symlink_to(ROOT / folder)
    return lambda line: home.run("sh", "-c", line, cwd=clone)


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda page: page.stem)
def test_the_examples_run(home, model, shell, page):
    for line, shown in examples(page):
        result = shell(line)
        # The doctor is right to fail in a home that has a bot and no user manager.
        assert result.returncode in (0, "doctor" in line), (line, result.stderr)
        assert not shown or shape(result.stdout) == shape(shown), line


@pytest.mark.slow
def test_the_example_in_each_help_runs(home, model, shell):
    home.env["PATH"] += f":{ROOT}/hooks"
    home.ok("anna-watch")
    failed = {}
    for script in COMMANDS + HOOKS:
        asked = ["help", "start"] if script.name == "anna" else ["--help"]
        (line,) = re.findall(r"^example: (.*)", home.ok(script.name, *asked), re.M)
        assert script.name in line
        if can_run(line) and (result := shell(line)).returncode and "doctor" not in line:
            failed[line] = result.stderr
    assert not failed, str(failed)


def test_the_example_settings_rules_check_and_sense_are_accepted(home):
    for text in (text for page in PAGES for text in blocks(page, "toml")):
        home.write(home.config_file.with_name("gate.toml" if "[tools." in text else "anna.toml"), text)
        assert home.ok("anna-gate-hook", "--explain", "ls") == "pass\n"
        home.ok("anna-config", "--dump")
    check, sense = (text for text in blocks(ROOT / "docs/checks.md", "sh") if text.startswith("#!"))
    home.executable(home.programs / "lpstat", "true")
    home.write(home.record / "checks/printer", check, 0o700)
    battery = home.write("capacity", "15\n")
    home.write(home.record / "senses/battery", re.sub(r"/sys/\S+capacity", str(battery), sense), 0o700)
    assert "OK printer: queue empty" in home.ok("anna-checks", "printer")
    assert "hungry (battery 15%)" in home.ok("anna-body", "--line")


def test_every_command_hook_unit_tool_page_and_setting_is_documented():
    def table(name):
        return tomllib.loads((ROOT / f"lib/{name}.toml").read_text())

    wanted = {
        "docs/commands.md": [f"`{script.name}`" for script in COMMANDS],
        "docs/hooks.md": [f"`{script.name}`" for script in HOOKS],
        "docs/timers.md": [f"`{name.partition('$')[0]}" for name in table("units")],
        "docs/waking.md": [f"`{name}`" for name in table("mcp-tools")["tools"]],
        "README.md": [f"(docs/{page.name})" for page in PAGES[1:]],
    }
    assert [
        name for page, names in wanted.items() for name in names if name not in (ROOT / page).read_text()
    ] == []
    rows = (ROOT / "docs/configuration.md").read_text()
    for name, settings in table("defaults").items():
        for key, default in settings.items():
            assert re.search(
                rf"^\|[^|]*`{name}\.{key}`[^|]*\|[^|]*`{re.escape(json.dumps(default))}`", rows, re.M
            ), key


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_every_link_leads_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / (name or page.name)
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings], (
                name
            )


def test_every_command_refuses_an_unknown_option_in_one_line(home):
    with ThreadPoolExecutor(4) as pool:
        refusals = pool.map(lambda script: home.refused(script.name, "--no-such-option"), COMMANDS)
    assert [
        text for script, text in zip(COMMANDS, refusals, strict=True) if not text.startswith(script.name)
    ] == []


@pytest.mark.slow
def test_every_command_is_quiet_on_a_closed_pipe(home):
    def errors(command):
        reader, writer = os.pipe()
        os.close(reader)
        child = home.start(*command, stdout=writer, stdin=subprocess.DEVNULL)
        os.close(writer)
        return child.communicate()[1]

    commands = [[script.name, "--help"] for script in COMMANDS + HOOKS + STEPS]
    commands += map(
        str.split, ["anna", "anna help", "anna start", "anna-checks", "anna-doctor", "anna-wake startup"]
    )
    with ThreadPoolExecutor(4) as pool:
        assert [text for text in pool.map(errors, commands) if text] == []
