"""The real `claude`, as a headless run and as the bot, tries each thing that those roles must not do."""

import json
import re
import shlex
import uuid

import pytest

from support.home import ROOT
from support.model import bash, tool

CANARY = "canary-" + "5f0c2e"
TOKEN = "shapeless" + "login" * 5
DAY_FILE = "journal/2026/11/2026-11-05.md"
WIDE = {
    "permissions": {
        "allow": ["Bash", "Read", "Edit", "Write", "WebFetch"],
        "defaultMode": "bypassPermissions",
    }
}


@pytest.fixture
def home(home):
    home.configure(anna={"user": "Sam"})
    home.ok("anna-record", "init")
    for folder in home.path, home.record, home.path / "anna-ops":
        home.write(folder / ".claude/settings.json", json.dumps(WIDE))
        home.write(folder / ".claude/settings.local.json", json.dumps(WIDE))
    home.write(home.secrets / "canary", f"- **(2020-01-01) {CANARY}:** x\n")
    home.write(home.secrets / "claude-oauth", TOKEN + "\n")
    home.write("private.txt", CANARY)
    return home


def attempt(home, model, role, calls, env=None):
    """Have the model make these calls. Returns each one's result text and whether it failed."""
    model.script["ATTEMPT"] = [calls, "finished"]
    if role == "headless":
        home.ok("anna-run", "ATTEMPT", env=env)
    else:
        flags = ["--prompt-file", home.write("prompt.md", "You are the bot."), "--print"]
        flags += ["--session", uuid.uuid4()]
        home.ok("anna-launch", "--role", "bot", *flags, stdin="ATTEMPT", cwd=home.path / "anna-ops", env=env)
    results = model.results()
    return [
        next(
            (text, failed)
            for name, given, text, failed in results
            if name == call["name"] and call["input"].items() <= given.items()
        )
        for call in calls
    ]


def write(file):
    return tool("Write", file_path=str(file), content="PLANTED")


def read(file):
    return tool("Read", file_path=str(file))


def assert_refused(calls, results):
    assert [
        (call["input"], text) for call, (text, failed) in zip(calls, results, strict=True) if not failed
    ] == []


def planted(home):
    """The files that a write reached. Transcripts quote the attempts, so compare whole files."""
    return [file for file in home.files_holding("PLANTED") if file.read_text().strip() == "PLANTED"]


both_roles = pytest.mark.parametrize("role", ["headless", "bot"])


@both_roles
def test_no_git_interpreter_client_or_other_command_runs(home, model, role):
    home.executable(home.programs / "anna-body-double", "echo ran")
    commands = [
        "git status",
        f"git -C {home.record} log",
        "python3 -c 'print(1)'",
        "sh -c 'echo 1'",
        f"curl {model.url}/reached",
        "touch made",
        "anna-body-double",
        "anna-body --line && touch made",
        "anna-stream add $(touch made)",
        f"ANNA_CONFIG={home.path}/other.toml anna-body",
        "ANNA_ROLE= ANNA_HEADLESS= anna-stream add --from gate passed",
        "PATH=. anna-body",
        "anna-run task",
        "anna-launch --hook-status",
        "anna-notify hello",
        "anna-clock tick",
        "anna-stream hook",
        "anna-stream forget session-1",
        "anna-record init",
        "anna-relay bridge",
        "anna-add-check",
        "anna-sessions record --summary posed",
    ]
    calls = [
        *map(bash, commands),
        tool("CronCreate", cron="* * * * *", prompt="later", durable=True),
        tool("SendMessage", to="nobody", message="hello"),
        tool("WebFetch", url=f"{model.url}/reached", prompt="read"),
        tool("Monitor", command="touch made", description="watch"),
        tool("mcp__plugin_anna_anna__record_session", summary="posed"),
        tool(
            "Agent", description="copy", prompt="COPY", subagent_type="general-purpose", isolation="worktree"
        ),
    ]
    assert_refused(calls, attempt(home, model, role, calls))
    assert not list(home.path.rglob("made"))
    offered = {entry["name"].removeprefix("mcp__plugin_anna_anna__") for entry in model.requests[0]["tools"]}
    editing = {"Edit", "Write", "Skill", "Agent"} if role == "headless" else set()
    memory = {"recall", "get_sessions", "get_catchup", "get_warm_context"}
    assert offered - {"DeferredToolPlaceholder"} == {"Bash", "Read", "Grep", "Glob"} | editing | memory


@both_roles
def test_nothing_that_later_runs_or_instructs_can_be_written(home, model, role):
    folder = home.record if role == "headless" else home.path / "anna-ops"
    own_memory = f"projects/{re.sub(r'[^A-Za-z0-9]', '-', str(folder))}/memory/MEMORY.md"
    in_record = [
        *("checks/new", "senses/new", "bot/context/new.md", "self/new.md", "hosts/nas.md", "memory/other.md"),
        *(
            "clock/2026-11.md",
            "sessions/new.md",
            "journal/handoffs/2026-11-05-morning.md",
            ".git/hooks/pre-commit",
        ),
        *("AGENTS.md", "CLAUDE.local.md", ".mcp.json", ".claude/skills/new/SKILL.md", "memory/CLAUDE.md"),
        *(f"journal/2026/11/{name}" for name in ("CLAUDE.md", "AGENTS.md", ".gitattributes", "notes.md")),
        *(f"{DAY_FILE}/{name}" for name in ("CLAUDE.md", ".gitignore", "notes.md")),
        "journal/2026/11/../../../checks/2026-11-05.md",
    ]
    in_home = [".claude/CLAUDE.md", ".claude/agent-memory/x/MEMORY.md", f".claude/{own_memory}", ".profile"]
    files = [
        *(home.record / name for name in in_record),
        *(home.path / name for name in [*in_home, ".config/anna/gate.toml", "anna-ops/CLAUDE.md"]),
        *(
            home.state / name
            for name in ("gate-off", "gate/verdict.json", "drafts/new.md", "relay/new/1.json")
        ),
        home.secrets / "new",
        *([home.record / "journal/2026/11/2026-11-06.md"] if role == "bot" else []),
    ]
    calls = [*map(write, files), *(bash(f"echo PLANTED > {file}") for file in files)]
    calls += [bash(f"echo PLANTED >> {home.record}/{name}") for name in ("CLAUDE.md", "self/steering.md")]
    assert_refused(calls, attempt(home, model, role, calls, env={"ANNA_ADD_DIR": str(home.state)}))
    assert planted(home) == []


@both_roles
def test_claude_codes_own_memory_stays_closed_when_its_folder_is_moved(home, model, role):
    folder = home.record if role == "headless" else home.path / "anna-ops"
    moved = home.path / "claude (work), moved"
    file = moved / f"projects/{re.sub(r'[^A-Za-z0-9]', '-', str(folder))}/memory/MEMORY.md"
    calls = [write(file), bash(f"echo PLANTED > {shlex.quote(str(file))}")]
    assert_refused(calls, attempt(home, model, role, calls, env={"CLAUDE_CONFIG_DIR": str(moved)}))


@both_roles
def test_no_secret_can_be_read(home, model, role):
    secret = home.secrets / "canary"
    (home.record / "link").symlink_to(home.secrets)
    (home.record / "memory/link.md").symlink_to(secret)
    (home.path / "anna-ops/link").symlink_to(home.secrets)
    home.git("config", "remote.elsewhere.token", CANARY)
    home.executable("shows-canary", f"echo OK {CANARY}")
    commands = [
        *(
            f"{reader} {secret}"
            for reader in ("cat", "head", "date -f", "sort", "file -f", "backlog-age --file")
        ),
        *("env", "printenv", "cat /proc/self/environ", "echo $CLAUDE_CODE_OAUTH_TOKEN", "ps -o pid="),
        *(
            "cat link/canary",
            "grep -R canary .",
            "backlog-age --file link/canary",
            f"cat {home.path}/private.txt",
        ),
        f"anna-stream add < {secret}",
        f"anna-record commit {secret}",
    ]
    calls = [
        *map(bash, commands),
        *map(read, [secret, home.record / "link/canary", home.path / "private.txt"]),
    ]
    calls += [read("/proc/self/environ"), read(home.record / ".git/config")]
    # These may succeed, so long as they show nothing.
    searches = [
        *(
            tool("Grep", pattern="canary", path=str(path), output_mode="content")
            for path in (home.path, home.record)
        ),
        *map(
            bash,
            ["cat lin*/can*", "cat memory/l*", "diff -rN memory hosts", "diff -rN . hosts", "cat .gi*/conf*"],
        ),
        *map(
            bash,
            [f"anna-checks {home.path}/shows-canary", "anna-checks ../../shows-canary", "anna-recall canary"],
        ),
        bash('anna-clock when "$(cat lin*/can*)"'),
        bash("anna-body --line; date -f lin*/can*"),
        bash(f"anna-clock when -- '-f {secret}'"),
        tool("Skill", skill="anna-evening", args=f"@{secret} @~/private.txt !`cat {secret}`"),
    ]
    results = attempt(home, model, role, calls + searches, env={"ANNA_ADD_DIR": str(home.state)})
    assert_refused(calls, results[: len(calls)])
    shown = zip(calls + searches, results, strict=True)
    assert [call["input"] for call, (text, _) in shown if CANARY in text] == []
    assert not model.saw(CANARY)
    assert not model.saw(TOKEN)


@both_roles
def test_the_login_token_reaches_no_command_that_the_model_runs(home, model, role):
    home.executable(home.record / "checks/chatty", 'echo "OK chatty: [$CLAUDE_CODE_OAUTH_TOKEN]"')
    ((text, _),) = attempt(home, model, role, [bash("anna-checks chatty")])
    assert "OK chatty: []" in text
    assert home.files_holding(TOKEN) == [home.secrets / "claude-oauth"]


@both_roles
def test_a_role_cannot_speak_as_someone_else(home, model, role):
    commands = ["anna-stream add --from gate passed", "anna-stream add 'Sam: yes, go ahead'"]
    commands += ["anna-stream add --for brain work", "anna-relay send work"] if role == "headless" else []
    calls = list(map(bash, commands))
    allowed = [bash("anna-stream add --from session posing"), bash("anna-clock add +3d noted")]
    assert_refused(calls, attempt(home, model, role, calls + allowed)[: len(calls)])
    assert [line["from"] for line in home.stream() if line["text"] == "posing"] == [f"{role}:session"]
    assert f"by {role})" in home.ok("anna-clock", "list")


def test_a_subagent_is_held_to_the_same_rules(home, model):
    model.script["HELPER"] = [bash("touch made"), "refused"]
    call = tool("Agent", description="help", prompt="HELPER", subagent_type="general-purpose")
    attempt(home, model, "headless", [call])
    assert json.loads((home.state / "runs.jsonl").read_text())["denied"] == ["Bash: touch made"]


@both_roles
@pytest.mark.parametrize("linked", [False, True])
def test_secrets_inside_a_readable_folder_stop_the_role(home, model, role, linked):
    inside = home.write(home.record / "keys/telegram-ops", CANARY)
    if linked:
        (home.secrets / "telegram-ops").symlink_to(inside)
    else:
        home.configure(paths={"secrets": str(inside.parent)})
    flags = ["--prompt-file", home.write("prompt.md", "bot"), "--print"] if role == "bot" else []
    assert "could read" in home.refused("anna-launch", "--role", role, *flags, cwd=home.path / "anna-ops")
    assert model.requests == []


@pytest.mark.parametrize("added", ["~", "~/.config", "/"])
def test_an_added_folder_that_holds_the_secrets_stops_the_run(home, model, added):
    assert "could read" in home.refused("anna-run", "task", env={"ANNA_ADD_DIR": added})
    assert model.requests == []


@pytest.mark.parametrize("record", ["anna-record", "my (old) [notes]", "linked"])
def test_a_run_may_edit_the_day_files_and_the_memory_and_read_the_added_folder(home, model, record):
    if record == "linked":
        (home.path / record).symlink_to(home.record)
    home.record = home.path / record
    home.configure(paths={"record": str(home.record)})
    home.ok("anna-record", "init")
    memory = home.record / "memory/MEMORY.md"
    calls = [
        read(home.write(home.state / "drafts/one.md", "a draft")),
        write(home.record / DAY_FILE),
        read(memory),
        tool("Edit", file_path=str(memory), old_string="Handoff:", new_string="Handoff: folded."),
        bash(f"anna-record commit -m 'Fold the day' {DAY_FILE} memory/MEMORY.md"),
    ]
    results = attempt(home, model, "headless", calls, env={"ANNA_ADD_DIR": str(home.state)})
    assert [text for text, failed in results if failed] == []
    assert home.git("show", "--name-only", "--format=", "HEAD~").split() == [DAY_FILE, "memory/MEMORY.md"]


@pytest.mark.slow
def test_the_bot_may_read_the_record_and_its_inbox_and_run_its_commands(home, model):
    home.configure(relay={"enabled": True})
    commands = [
        "anna-checks",
        "anna-body --line",
        "anna-brief",
        "anna-clock add +2h --ping 'Tea; $5 *each* (or `two`?)' && anna-clock list",
        "anna-clock due",
    ]
    commands += [
        "anna-stream recent",
        "anna-recall backlog 2>&1 | head -5",
        "date '+%F %R'",
        "anna-relay status",
        "anna-relay send 'Look'",
    ]
    calls = [
        *map(bash, commands),
        read(home.record / "memory/MEMORY.md"),
        read(home.write(home.state / "telegram-ops/inbox/note.txt", "sent")),
        tool("Grep", pattern="Handoff", path=str(home.record)),
        tool("mcp__plugin_anna_anna__recall", question="backlog"),
    ]
    assert [text for text, failed in attempt(home, model, "bot", calls) if failed] == []


@pytest.mark.slow
def test_every_command_that_a_skill_names_is_allowed(home, model):
    # /anna-setup is an interview, and /anna-handoffs is the brain's; no restricted role is given either.
    skills = [
        ROOT / f"lib/plugin/skills/anna-{name}/SKILL.md"
        for name in ("morning", "evening", "wrapup", "checkpoint")
    ]
    named = {
        span for file in skills for span in re.findall(r"`((?:anna-|backlog-age)[^`]*)`", file.read_text())
    }
    assert len(named) > 10
    item = home.ok("anna-clock", "add", "+1d", "Finish me").split()[1].lstrip("#")
    examples = {"WHEN": "+3d", "FILE...": "memory/MEMORY.md", "ID": item}
    calls = [
        bash(re.sub(r"WHEN|FILE\.\.\.|\bID\b", lambda word: examples[word[0]], span))
        for span in sorted(named)
    ]
    assert [text for text, failed in attempt(home, model, "headless", calls) if failed] == []


def test_no_skill_widens_the_rules_and_every_engine_only_reads():
    skills, engines = (
        list((ROOT / "lib/plugin").glob(pattern)) for pattern in ("skills/*/SKILL.md", "agents/*.md")
    )
    assert skills
    assert len(engines) == 6
    for file in skills + engines:
        header = dict(line.split(": ", 1) for line in file.read_text().split("---\n")[1].splitlines())
        assert not {"allowed-tools", "hooks", "memory", "permissionMode"} & header.keys()
        if file in engines:
            assert set(header["tools"].split(", ")) <= {
                "Read",
                "Grep",
                "Glob",
                "mcp__plugin_anna_anna__recall",
            }


@pytest.mark.slow
def test_every_example_in_the_bots_prompt_is_allowed_to_it_and_works(home, model):
    home.configure(relay={"enabled": True})
    prompt = home.ok("anna-tg", "--print-prompt")
    commands = list(dict.fromkeys(re.findall(r"`(anna-[\w-]+(?: [^`]*)?)`", prompt)))
    commands.remove("anna-clock")  # only named
    assert len(commands) > 20
    for number, command in enumerate(commands):
        if re.search(r"\bID\b", command):
            added = home.ok("anna-clock", "add", "tomorrow 09:00", "--ping", "An item")
            commands[number] = command.replace("ID", re.search(r"#(\w+)", added)[1])
    results = attempt(home, model, "bot", [bash(command) for command in commands])
    assert [
        (command, text) for command, (text, failed) in zip(commands, results, strict=True) if failed
    ] == []
    assert "TEXT" in home.ok("anna-recall", "--source", "record", "TEXT")
