"""What the benchmarks share: a home to run in, and ratios to a bare start of Python."""

import json
import re
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from statistics import median

from support import history
from support import home as test_home

ROOT = Path(__file__).resolve().parents[2]
BASELINE = [sys.executable, "-c", "pass"]
# A child's peak starts at its parent's size, so a small process has to be the parent.
PEAK = """import os, sys
print(os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)[2].ru_maxrss, file=sys.stderr)"""
SESSION = "0744b222-65c3-40e5-af7b-06d70f360623"
READ, HELD = "ssh nas zpool status | grep -i state", "ssh nas sudo systemctl restart smbd"
VERDICT = f"```anna-gate\nverdict: go\ntarget: printer\naction: {HELD}\nreason: asked for\n```"
HOOKS = {
    "stream, prompt": ("anna-stream hook", "UserPromptSubmit", {"prompt": "How is the pool?"}),
    "stream, stop": ("anna-stream hook", "Stop", {"last_assistant_message": "It is fine."}),
    "gate, read": ("anna-gate-hook", "PreToolUse", {"tool_name": "Bash", "tool_input": {"command": READ}}),
    "gate, held": ("anna-gate-hook", "PreToolUse", {"tool_name": "Bash", "tool_input": {"command": HELD}}),
    "verdict": (
        "anna-gate-verdict",
        "SubagentStop",
        {"agent_type": "anna:anna-action-gate", "agent_id": "a1", "last_assistant_message": VERDICT},
    ),
    "role guard": ("anna-role-guard", "PreToolUse", {"tool_name": "Bash", "tool_input": {"command": "date"}}),
    "relay, prompt": ("anna-relay hook", "UserPromptSubmit", {"prompt": "How is the pool?"}),
    "bot guard, stop": ("anna-bot-guard", "Stop", {"last_assistant_message": "It is fine."}),
    "capture, stop": ("anna-continuity capture", "Stop", {"last_assistant_message": "It is fine."}),
    "session start": ("anna-session-start", "SessionStart", {"source": "resume"}),
    "session draft": ("anna-session-draft", "PreCompact", {"trigger": "auto"}),
    "capture, prompt": ("anna-continuity capture", "UserPromptSubmit", {"prompt": "How is the pool?"}),
}
HOOK_GOALS = {"gate, read": "4×", "gate, held": "8×", "stream, prompt": "4×"}


class Home:
    def __init__(self, folder, root):
        self.path, self.root = Path(folder), root
        self.record, self.state = self.path / "anna-record", self.path / ".local/state/anna"
        self.transcript = self.path / f".claude/projects/home/{SESSION}.jsonl"
        programs = self.path / "programs"
        programs.mkdir()
        (programs / "python3").symlink_to(sys.executable)
        for name in "git", "date", "sh", "env", "df", "lsblk":
            (programs / name).symlink_to(shutil.which(name))
        self.env = {"HOME": folder, "PATH": str(programs), "LANG": "C.UTF-8", "ANNA_ENTITY": "anna"}

    def command(self, line, *more):
        name, *args = line.split()
        return [next(self.root.glob(f"[bh]*/{name}")), *args, *more]

    def run(self, command, stdin="", **options):
        options = {"input": stdin, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
        result = subprocess.run(command, env=self.env, cwd=self.path, text=True, **options)
        if result.returncode:
            sys.exit(f"{command} failed: {result.stderr}")
        return result

    def anna(self, line, *more, **options):
        return self.run(self.command(line, *more), **options).stdout

    def seconds(self, command, stdin=""):
        start = time.perf_counter()
        self.run(command, stdin)
        return time.perf_counter() - start

    def megabytes(self, command, stdin="", **options):
        result = self.run([sys.executable, "-IS", "-c", PEAK, *command], stdin, **options)
        return int(result.stderr.split()[-1]) / 1024

    def hook(self, name):
        line, event, fields = HOOKS[name]
        common = {"session_id": SESSION, "cwd": str(self.path), "transcript_path": str(self.transcript)}
        return self.command(line), json.dumps(common | {"hook_event_name": event} | fields)

    def settle(self):
        """Wait for what a hook left running in the background."""
        marker = f"HOME={self.path}".encode()
        while True:
            files = [process / "environ" for process in Path("/proc").glob("[0-9]*")]
            if subprocess.run(["grep", "-qszxF", marker, *files]).returncode:
                return
            time.sleep(0.02)


@contextmanager
def new_home(started=True, root=ROOT):
    with tempfile.TemporaryDirectory(prefix="anna-bench-") as folder:
        home = Home(folder, root)
        if started:
            home.anna("anna start")
            history.put(home.transcript, history.transcript_turn(SESSION))
        yield home
        home.settle()
        if broken := list(re.finditer(r"hook failed.*", home.anna("anna-stream recent --max 9999"))):
            sys.exit(broken[0][0])


@contextmanager
def furnished_home():
    """A home as the tests have it, with this machine's everyday programs."""
    with tempfile.TemporaryDirectory(prefix="anna-") as folder:
        programs = Path(folder, "everyday")
        programs.mkdir()
        home = test_home.Home(Path(folder), test_home.link_everyday_programs(programs))
        try:
            yield home
        finally:
            home.close()


def show(what, figure, goal="", megabytes=None):
    memory = f"{megabytes:.0f} MB" if megabytes else ""
    print(f"{what:<52} {figure:>10} {memory:>8}   {goal and f'goal {goal}'}".rstrip(), flush=True)


def ratio(home, jobs):
    """The median of each command's time over that of the baseline, which runs just before it."""
    pairs = [(home.seconds(BASELINE), home.seconds(*job)) for job in jobs]
    return f"{median(time / baseline for baseline, time in pairs):.1f}×"


def show_job(home, what, job, rounds, goal=""):
    megabytes = home.megabytes(*job)  # which also warms the caches
    show(what, ratio(home, [job] * rounds), goal, megabytes)


def read_lines(file):
    return [json.loads(line) for line in file.read_text(encoding="utf-8-sig").split("\n") if line.strip()]


def material(options):
    """Messages to fill a journal with, and questions to ask of it."""
    if folder := options.conversations:
        texts = [line for file in sorted(folder.glob("*.messages.jsonl")) for line in read_lines(file)]
        asked = [line for file in sorted(folder.glob("*.questions.jsonl")) for line in read_lines(file)]
        return texts, [line["question"] for line in asked]
    manual = "\n".join(file.read_text() for file in sorted(ROOT.glob("docs/*.md")))
    lines = [line for line in manual.splitlines() if len(line) > 40]
    return [{"role": "user", "text": line} for line in lines], [" ".join(line.split()[:8]) for line in lines]
