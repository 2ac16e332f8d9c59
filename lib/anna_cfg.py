"""The one helper that Anna's scripts share: settings, files, the stream, children, redaction and the edges.

Hooks import it on every prompt and tool call, so a slow module is imported only where it is used.
"""

from __future__ import annotations

import fcntl
import gc
import json
import os
import re
import signal
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime, timedelta
from functools import cache
from pathlib import Path

__all__ = [
    "A_MODEL",
    "BUILT_IN_SECTIONS",
    "CACHE",
    "CFG",
    "CLAUDE_HOME",
    "CONFIG_ERROR",
    "CONFIG_FILE",
    "CONTEXT_MAX",
    "DEFAULTS",
    "FLOODED",
    "LIB",
    "MANIFEST",
    "NAME",
    "NOT_RUN",
    "PROGRAM",
    "RECORD",
    "REDACTED",
    "RESERVED_SECTIONS",
    "RESTRICTED",
    "ROOT",
    "SECOND_TRY_SECONDS",
    "SETTINGS_KNOWN",
    "SSH_FAILED",
    "STATE",
    "STOPPING",
    "STREAM_TEXT_MAX",
    "TIMED_OUT",
    "TZ",
    "USER",
    "USER_AGENT",
    "WRONG_SHAPE",
    "AnnaError",
    "Answer",
    "CheckFile",
    "Eraser",
    "Finding",
    "Probe",
    "Round",
    "Thing",
    "append_jsonl",
    "as_watched",
    "ask",
    "ask_json",
    "ask_lines",
    "become",
    "bot_token",
    "can_reach_user",
    "check_memory",
    "check_settings",
    "context_size",
    "counted",
    "destinations",
    "detach",
    "explain",
    "free_text",
    "gate_file",
    "get",
    "go_unattended",
    "has_direct_bot",
    "hook",
    "is_damaged_database",
    "load_settings",
    "lock",
    "login",
    "main",
    "muted_names",
    "need_fault",
    "need_login",
    "need_record",
    "network_fault",
    "not_the_user",
    "notify",
    "now",
    "ntfy_address",
    "open_private",
    "paired_senders",
    "parallel",
    "parse_object",
    "parse_span",
    "parse_time",
    "parser",
    "path",
    "paused",
    "private_dir",
    "process_start",
    "project",
    "read_checks",
    "read_hint",
    "read_json",
    "read_jsonl",
    "read_manifest",
    "read_round",
    "read_state",
    "read_stream",
    "read_stream_day",
    "read_text",
    "read_toml",
    "reason",
    "record_crash",
    "record_fault",
    "redact",
    "report",
    "report_looks",
    "run",
    "run_on",
    "script",
    "set_aside",
    "settings_file",
    "shaped",
    "short_host",
    "shorten",
    "sibling",
    "span",
    "spare_files",
    "ssh",
    "stream",
    "try_stream",
    "user_files",
    "user_programs",
    "warn",
    "with_section",
    "write_atomic",
]

TYPE_CHECKING = False
if TYPE_CHECKING:
    from argparse import ArgumentParser
    from subprocess import CompletedProcess, Popen
    from typing import Any, NoReturn, NotRequired, Required, TypedDict, TypeVar
    from zoneinfo import ZoneInfo

    Json = dict[str, Any]
    Item = TypeVar("Item")
    Parsed = TypeVar("Parsed")

    class Sensation(TypedDict):
        sense: str
        severity: int
        sensation: str
        why: str

    class Body(TypedDict):
        """What anna-body prints."""

        mood: str
        severity: int
        line: str
        sensations: list[Sensation]

    class CheckTrial(TypedDict):
        """What `anna-add-check --try` prints: the check's file, and what it found."""

        script: str
        findings: list[Json]

    class Uptime(TypedDict):
        """A line of `anna-history --uptime --json`."""

        section: str
        percent: float
        outages: int

    class DailyUptime(Uptime):
        days: list[float | None]  # the percent of each of the past 30 days, oldest first; None if unwatched

    class PastFault(TypedDict):
        """A line of `anna-history faults --json`."""

        section: str
        id: str
        host: str
        text: str
        began: str
        ended: str | None

    class HostChange(TypedDict):
        """A line of `anna-history changes --json`."""

        ts: str
        host: str
        text: str

    class Plots(TypedDict):
        """What `anna-history plots` prints: the points of each series asked for, and recent events."""

        plots: list[list[tuple[int, float]]]
        faults: list[PastFault]
        changes: list[HostChange]
        uptime: NotRequired[dict[str, DailyUptime]]  # by section

    class GateHold(TypedDict):
        """One reason to hold a call."""

        level: str  # hold, exact or never
        host: str
        why: str
        destroys: bool  # data, as far as the gate can see
        tap: bool  # it could fake an approval, silence the watch or leak a secret

    class GateJudgment(TypedDict):
        """What anna-gate-hook makes of a call."""

        hold: bool
        call: str
        hosts: list[str]
        holds: list[GateHold]
        scripts: list[str]  # the local files that were judged by their contents
        pages: list[str]  # the hosts' pages that it changes
        writes: list[str]  # the local files that it needs a go to write
        approve: str
        targets: list[str]  # those of a verdict, named as `hosts` are
        rules_error: str

    class GateVerdict(TypedDict):
        """What the gate's engine said."""

        ts: str
        agent_id: str
        destroys: bool
        question: str  # for the user
        verdict: str
        targets: list[str]
        action: str
        reason: str
        rollback: str

    class GateCall(TypedDict):
        """A held call, as the user is shown it."""

        fingerprint: str
        writes: list[str]
        call: str
        hosts: list[str]
        folder: str
        scripts: list[str]

    class Grounds(TypedDict):
        purpose: str
        reason: str
        rollback: str

    class ApprovalAsked(TypedDict):
        call: GateCall
        grounds: Grounds
        verdict_ts: str

    class ApprovalAnswer(TypedDict):
        id: str
        state: (
            str  # none, waiting, approved or refused; or approved but `elsewhere`, or its scripts `changed`
        )
        folder: str
        grounds: Grounds

    class ChangeEnd(TypedDict):
        """For `anna-changes end`."""

        tool_use: str
        outcome: str  # worked, failed or unknown
        detail: str

    class NewChange(Grounds):
        """For `anna-changes add`."""

        hosts: list[str]
        call: str
        by: str
        tool_use: str

    class PythonEffect(TypedDict, total=False):
        """One thing that a Python program would do, as anna-gate-python reads it."""

        shell: str
        words: list[str]
        input: str
        folder: str
        file: str
        action: str
        python: str
        hold: str
        unparsed: str
        unreadable: str

    class PythonReading(TypedDict):
        effects: list[PythonEffect]
        modules: list[str]  # those that could act in ways that the gate does not know
        plain: bool

    class Check(TypedDict):
        """A line of `anna-checks --plan`."""

        name: str
        kind: str  # empty for a user's own check, or "built-in"
        args: list[str]
        host: str
        needs: list[str]
        every: int  # seconds
        glance: bool  # whether its host can be looked at without a login

    class ListedCheck(Check):
        """A line of `anna-lab list --json`."""

        mark: str  # the worst at the latest look, or "?" if there has been none lately
        uptime: float | None

    class Look(TypedDict):
        """A line of `anna-checks --looks`: a section's findings, or whether its host answered a glance."""

        section: str
        findings: NotRequired[list[Json]]
        answers: NotRequired[bool]

    class Event(TypedDict):
        """One report from another machine, which its finding carries until the watch has taken it."""

        key: str
        ts: str
        text: str
        urgent: bool

    class Expected(TypedDict):
        """What the watch remembers of a lasting thing."""

        name: str
        host: str
        part: str

    class Fault(TypedDict):
        """One trouble of one thing, from its start to its end, in the watch's round."""

        key: str
        section: str
        id: str
        host: str
        state: str
        text: str
        fix: str
        detail: str
        urgent: bool
        began: str
        ended: float  # since when it has been away, or 0
        told: bool
        acked: bool
        muted: bool
        cause: str  # the key of the fault that it is folded under, if any
        incident: str  # empty until this version has sent an alert about it

    class Incident(TypedDict):
        """A cause with its effects, or like faults that began together."""

        key: str
        faults: list[str]
        lines: list[str]
        began: str
        urgent: bool
        acked: bool
        muted: bool

    # From the watch to anna-history: between these two epoch times, a section had a ⛔ or had none.
    Span = TypedDict("Span", {"section": str, "from": float, "to": float, "up": bool})

    # A line of `anna-follow mutes`. It has a `from` if it begins later, and an `every` if it repeats.
    MuteLine = TypedDict("MuteLine", {"name": str, "from": str, "until": str, "every": str, "text": str})

    class HistoryRound(TypedDict):
        """What `anna-history round` reads."""

        ts: str
        findings: list[Json]
        faults: list[Fault]
        spans: list[Span]

    class StreamEvent(TypedDict, total=False):
        """What a stream line says, as data. Its kind decides which other fields it has."""

        kind: str
        role: str  # "said": user, assistant, relay or script
        by: str  # "sent": the sender
        ending: str  # "said" by the assistant, and "answered": the text's end, where a question stands
        verb: str  # "clock"
        reason: str  # "pulse"
        said: str  # "pulse"

    StreamLine = TypedDict(
        "StreamLine",
        {
            "ts": str,
            "from": str,
            "sid": NotRequired[str],
            "for": NotRequired[str],
            "text": str,
            "event": StreamEvent,
        },
    )

    class Series(TypedDict):
        """From anna-when to anna-clock. The times are ISO 8601, or a date alone."""

        every: str  # empty if it happens once
        first: str
        due: str

    class Reminder(TypedDict):
        """A line of `anna-clock list --json`."""

        id: str
        due: str
        kind: str
        text: str
        every: str
        nag_min: int
        tell: bool
        state: str
        by: str
        outcome: str
        summary: str

    class ClockStatus(TypedDict):
        """`anna-clock status`."""

        items: list[Reminder]
        next_item: Reminder | None
        unheard_items: list[Reminder]
        overdue: list[str]
        bad_lines: list[str]
        lost: dict[str, str]  # for each month file that is empty or gone, what to tell the user
        unheard: list[str]
        next: str

    class SessionRecord(TypedDict, total=False):
        """A file under sessions/, and a line of `anna-sessions list --json`."""

        session_id: Required[str]
        started_at: Required[str]
        ended_at: str
        fulfilled_at: str
        project: str
        written_by: str
        summary: str
        where_left_off: str
        open_threads: str
        closed_threads: str
        anticipating: str
        emotional_tone: str
        growth_reflection: str
        surprises: str
        belief_changes: str
        exchanges: list[str]  # anna-wake adds these to a session that ended unsaved

    class DreamMode(TypedDict):
        voice: str
        traces: list[str]
        project: str

    class DreamMaterial(TypedDict):
        """`anna-wake traces`."""

        through: str
        modes: dict[str, DreamMode]
        unsaved: list[SessionRecord]

    class TranscriptEvent(TypedDict, total=False):
        """A line from anna-transcript, whose --help says which kind has which fields."""

        kind: Required[str]
        id: str
        ts: str
        text: str
        offset: int
        speaker: str
        repeat: bool
        tool: str
        input: Json
        error: bool
        withheld: bool
        client: str
        session: str
        cwd: str

    class Manifest(TypedDict):
        """installed.json, which anna-install writes."""

        files: dict[str, str]  # by place, a text's sha256, or "-> " and a link's target
        environment: NotRequired[dict[str, str]]
        module: NotRequired[str]  # the folder of the NixOS module's files
        module_units: NotRequired[list[str]]

    class InstallStatus(TypedDict):
        """`anna-install --check --json`."""

        faults: dict[str, str]
        units: list[str]
        module: bool

    class UnitFiles(TypedDict):
        """`anna-units files`."""

        files: dict[str, str]
        standing: list[str]  # the timers and daemons

    class ClientVersion(TypedDict):
        """`anna-client version`."""

        version: str
        oldest: str
        ok: bool
        text: str
        fix: str

    class SettingsFault(TypedDict):
        """`anna-client settings`. Both are empty if the file is sound."""

        fault: str
        fix: str

    class CodexHooks(TypedDict):
        """`anna-client add-codex-hooks`."""

        trusted: bool
        instructions: str

    class PairingOffer(TypedDict):
        """`anna-tg-pair --json`."""

        code: str
        minutes: int

    class ShownButton(TypedDict):
        """What a button of a sent message stands for. `data` is what Telegram gives back for a press."""

        label: str
        act: list[str]
        ref: str
        data: str

    class ActOutcome(TypedDict):
        """From anna-act, and from each command that it runs with --ref and --json."""

        done: bool
        text: str
        keep: NotRequired[bool]  # the buttons are still good
        file: NotRequired[str]  # to send, with the text as its caption
        button: NotRequired[Button]  # to offer

    class Attachment(TypedDict, total=False):
        """Something that came with a chat message, and is not the sender's own words."""

        kind: Required[str]
        text: str
        url: str
        origin: object
        content: object
        name: str | None
        file_id: str  # until it is downloaded as `file`, or is `unavailable`
        file: str
        unavailable: str

    class ChatTurn(TypedDict):
        """From anna-tg-direct to anna-tg-turn."""

        chat: str
        date: int
        words: str
        data: list[Attachment]
        repeat: NotRequired[bool]
        answers: NotRequired[str]  # the message of Anna's that it replies to

    class TurnOutcome(TypedDict):
        """From anna-tg-turn. With `wait`, the model is unavailable whatever the message."""

        ok: bool
        text: str
        wait: bool
        fix: str  # with `key`, for an outage that the user can mend
        key: str

    class UplinkStatus(TypedDict):
        """`anna-uplink status`. Each table is by client."""

        acknowledged: dict[str, str]
        queued: dict[str, int]
        oldest: dict[str, str]
        damaged: list[str]
        error: str

    class Button(TypedDict):
        """One of `anna-notify --actions`. A press hands `act` and `ref` to anna-act."""

        label: str
        act: list[str]
        ref: str

    class SenderRequest(TypedDict, total=False):
        """What a sender reads. docs/phone.md describes the fields."""

        text: str
        urgent: bool
        silent: bool
        chat: str
        instance: str
        actions: list[Button]
        nonce: str  # what the buttons are known by
        hint: str
        token: str  # "check": one to try
        address: str  # "check"
        code: int  # "explain"
        body: str  # "explain"
        message: Json  # "actions": one of Telegram's

    class SenderAnswer(TypedDict, total=False):
        """What a sender prints."""

        outcome: str  # sent, later, broken or refused
        error: str
        fix: str
        code: int  # the HTTP status
        unsure: bool  # it may have arrived
        wait: float  # seconds in which the server wants no request
        rest: float  # seconds in which no new message should wait for it
        ok: bool  # from every verb but "send"
        text: str
        bot: str
        name: str

    class Receipt(TypedDict):
        """`anna-notify --json TEXT`."""

        queued: bool  # false if its key was used before
        reachable: bool

    class DestinationStatus(TypedDict):
        name: str
        waiting: int
        oldest: str | None
        error: str | None
        broken: bool
        fix: str

    class OutboxStatus(TypedDict):
        """`anna-notify --status`."""

        waiting: int
        oldest: str | None
        rejected: int
        error: str | None
        destinations: list[DestinationStatus]
        last_silent: str | None

    class DestinationCheck(TypedDict):
        """One of `anna-notify --check`."""

        name: str
        ok: bool
        text: str
        fix: str

    class RecordStatus(TypedDict):
        """`anna-record status`."""

        repository: bool
        remote: str | None
        ahead: int
        error: str | None
        faults: list[Json]  # for Finding.parse()

    class WindowView(TypedDict):
        """`anna-window read`."""

        framed: bool  # whether it shows Claude Code's prompt
        draft: str | None  # null unless that is an ordinary prompt
        lines: list[str]
        bottom: str
        no_channels: bool  # Claude Code says that the session cannot have its channels
        question: str  # one that Anna knows
        selected: NotRequired[str]
        detail: NotRequired[str]

    class BrainStatus(TypedDict):
        """`anna-brain-status`."""

        brain: str
        screen: str
        name: NotRequired[str]
        session: NotRequired[str]
        state: NotRequired[str]
        paused: bool
        stopped_by_hand: bool
        prompt_unreadable: NotRequired[str]  # with --look

    class BrainSupervisor(TypedDict):
        pid: int
        pid_start: str
        name: str
        stage: str
        claude: int | None

    class BrainSession(TypedDict):
        pid: int
        pid_start: str
        name: str
        id: str
        state: str
        file: str
        screen: str
        window: str
        supervised: bool

    class BrainProcesses(TypedDict):
        """`anna-brain-status --processes`."""

        supervisor: BrainSupervisor | None
        session: BrainSession | None

    class ClaudeResult(TypedDict):
        """What anna-result prints. Its --help describes the fields."""

        ok: bool
        text: str
        failure: str
        outage: bool
        fix: str
        key: str
        cost_usd: float
        denied: list[str]
        turns: int

    class Published(TypedDict):
        """`lib/checks/containers --sites`: one running container."""

        name: str
        engine: str
        image: str
        ports: list[str]  # as `docker ps` writes them
        labels: dict[str, str]  # only those that Traefik and Caddy read

    class Probed(TypedDict):
        """What lib/checks/machine hands to the script that judges one part of a machine."""

        host: str
        printed: str  # by the probe
        part: str
        limits: dict[str, list[float]]  # the user's own, for ⚠ and ⛔, by the thing's name

    class Subject(TypedDict):
        """What a fault is about, by lib/subjects.toml. The kind is empty if no row fits."""

        kind: str
        name: str
        ssh: str
        started: list[str]  # a command that prints something else after each start of the thing

    class EvidencePart(TypedDict):
        title: str
        lines: list[str]

    class Evidence(TypedDict):
        """What anna-evidence prints."""

        subject: Subject
        description: str
        parts: list[EvidencePart]

    class Fix(TypedDict):
        """From anna-catalogue: one of its entries, built for one fault."""

        name: str
        title: str
        ssh: str
        run: list[str]
        sudoers: str  # the line that would allow it; empty if it is allowed

    class UnsentMessage(TypedDict):
        text: str
        flags: list[str]
        actions: list[Button]

    class FixEnding(TypedDict):
        """What came of a fix."""

        outcome: str  # running, cured, failing, unknown or "not needed"; empty while the offer is unused
        said: str

    class Case(FixEnding):
        """All that anna-cures keeps about one fault."""

        offer: str  # the ID that the user types
        incident: str
        ts: str
        fault: Fault
        check: Check
        stage: str  # new, begun or explained
        evidence: Evidence
        cause: str
        quotes: list[str]
        fix: Fix | None
        unsent: list[UnsentMessage]

    class Offer(TypedDict):
        """A line of `anna-cures list --json`."""

        id: str
        key: str  # its fault's
        muted: bool
        hosts: list[str]
        call: str
        summary: str
        actions: list[Button]

    class Attempt(TypedDict):
        """A fix that was run, by its name in the catalogue. A line of `anna-cures cured --json`."""

        ts: str
        offer: str
        host: str
        thing: str
        fix: str
        outcome: str
        summary: str

    class MendVerdict(TypedDict):
        """`anna-follow mend KEY look`."""

        verdict: str  # failing, well, unknown or over
        text: str

    class RunOutcome(TypedDict):
        """`anna-run --json`."""

        line: str
        exit: int
        report: str
        text: str
        failure: str
        outage: bool
        key: str
        told: bool
else:
    Json = dict

ROOT = Path(__file__).resolve().parents[1]
LIB = ROOT / "lib"
CACHE = Path.home() / ".cache/anna"
CONFIG_FILE = Path(os.environ.get("ANNA_CONFIG") or "~/.config/anna/anna.toml").expanduser().absolute()
CLAUDE_HOME = Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude").absolute()
MANIFEST = Path.home() / ".config/anna/installed.json"
PROGRAM = Path(sys.argv[0]).name

REDACTED = "[REDACTED]"
A_MODEL = "a model's session"
STREAM_TEXT_MAX = 600
_SHORTEN_TRIES = 4
_TOPIC_MIN = 12  # a shorter name may be an ordinary word, so it is hidden only with its server
_STREAM_LOCK_SECONDS = 0.5  # a prompt waits for this
_CRASHES_KEPT = 5
_SSH_OPTIONS = ("BatchMode=yes", "ConnectTimeout=10", "ServerAliveInterval=5")
SSH_FAILED = 255  # ssh's own status, as opposed to the remote command's
_SSH_SILENCES = (
    ("timed out|not responding", "the connection timed out"),
    ("No route to host|Network is unreachable|Host is (down|unreachable)", "there is no route to it"),
    ("Connection refused", "it refused the connection"),
    ("Could not resolve hostname", "its name does not resolve"),
    ("Connection (closed|reset)|closed by remote host|Broken pipe", "it closed the connection"),
)
SECOND_TRY_SECONDS = 1
USER_AGENT = "Mozilla/5.0 (X11; Linux x86_64; rv:140.0) Gecko/20100101 Firefox/140.0"  # sites refuse Python's
# What a parser raises when stored data is not of the shape that it expects.
WRONG_SHAPE = (LookupError, TypeError, ValueError, AttributeError, OverflowError)
# The sections of anna-checks itself. A user's check may share a name only with those that came later.
RESERVED_SECTIONS = ("relay", "clock", "disk", "anna")
BUILT_IN_SECTIONS = (*RESERVED_SECTIONS, "inbound", "forecast")
CONTEXT_MAX = 9_900  # Claude Code swaps 10,000 characters or more for a file path
TIMED_OUT, FLOODED, NOT_RUN = 124, 125, 127  # the statuses that run() gives for its own reasons
STOPPING: list[BaseException] = []  # a signal reaches only the main thread, which tells the others here


class AnnaError(Exception):
    """A refusal, which main() prints as one line. Status 2 means wrong usage."""

    def __init__(self, message: str, status: int = 1) -> None:
        super().__init__(message)
        self.status = status


def _restricted_role() -> str:
    """The deny-by-default role that this process runs in, if any."""
    if os.getenv("ANNA_ROLE") == "bot":
        return "bot"
    if os.getenv("ANNA_HEADLESS") == "1":
        return "headless"
    return ""


# Files


def private_dir(folder: Path) -> Path:
    """Create the folder and its missing parents for the user alone, and return it."""
    if not folder.is_dir():
        private_dir(folder.parent)
        folder.mkdir(mode=0o700, exist_ok=True)
    return folder


def open_private(file: str | Path, flags: int) -> int:
    """An opener for open(): a file that it creates, and its folders, are the user's alone."""
    private_dir(Path(file).parent)
    return os.open(file, flags, 0o600)


def read_text(file: Path) -> str:
    """Read a file as people save it. write_atomic() puts bytes that are not UTF-8 back as they were."""
    return file.read_text(encoding="utf-8-sig", errors="surrogateescape")


def write_atomic(file: Path, data: str | bytes, mode: int = 0o600) -> None:
    """Replace the file whole or not at all."""
    draft = file.with_name(f".{file.name}.{os.getpid()}.tmp")
    try:
        with open(draft, "wb", opener=open_private) as out:
            out.write(data.encode(errors="surrogateescape") if isinstance(data, str) else data)
            out.flush()
            os.fchmod(out.fileno(), mode)
            os.fsync(out.fileno())
        draft.replace(file)
    finally:
        draft.unlink(missing_ok=True)


def parse_object(data: str | bytes) -> Json:
    found = json.loads(data)
    if not isinstance(found, dict):
        raise ValueError("not a JSON object")
    return found


def read_json(file: Path) -> Json:
    """Read a file that holds one JSON object. A missing file is an empty object."""
    try:
        return parse_object(file.read_bytes())
    except FileNotFoundError:
        return {}
    except ValueError:
        raise AnnaError(f"{file} is damaged; mend it or move it away") from None


def read_hint(file: Path) -> Json:
    """Read a JSON object that we can do without, so that a damaged file is an empty object too."""
    with suppress(AnnaError, OSError):
        return read_json(file)
    return {}


def shaped(data: Json, /, **kinds: type | tuple[type, ...]) -> Json:
    """Return the object if it has these fields, of these types. A parser for read_state()."""
    for name, kind in kinds.items():
        if not isinstance(data[name], kind):
            raise TypeError(f"{name} is of the wrong type")
    return data


def read_state(file: Path, parse: Callable[[Json], Parsed]) -> Parsed | None:
    """Read one of our own state files. None means that it is missing, or was damaged and is now set aside."""
    try:
        return parse(parse_object(file.read_bytes()))
    except FileNotFoundError:
        return None
    except (*WRONG_SHAPE, IsADirectoryError):
        set_aside(file)
        return None


def set_aside(file: Path, why: str = "") -> None:
    """Move a damaged file out of the way, and tell the user. `why` may add what was lost with it."""
    aside = file.with_name(f"{file.name}.damaged-{time.time_ns() // 1000}")
    try:
        key = f"damaged {file} {file.lstat().st_mtime_ns}"
    except FileNotFoundError:
        return  # another process met it first
    try:
        file.rename(aside)
        text = f"⚠ {file} was damaged, so I set it aside as {aside.name} and went on. {why}"
    except OSError as error:
        text = f"⚠ {file} is damaged, and I cannot set it aside: {error.strerror}. {why}"
    warn(text)
    try_stream(text)
    if PROGRAM == "anna-notify" or Path(sys.argv[0]).parent.name == "senders":
        # The outbox is locked by this very call, so the message must not be waited for.
        detach([script("anna-notify"), "--key", key, "--", text.strip()])
    else:
        notify(text.strip(), "--key", key)


def is_damaged_database(error: Exception) -> bool:
    """Whether SQLite's complaint is of the file's content, and not of a lock or a full disk."""
    return bool(getattr(error, "sqlite_errorname", "").startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")))


def read_jsonl(file: Path) -> Iterator[Json]:
    """Yield the objects in a JSON Lines file, if there is one. A bad line is reported and passed over."""
    with suppress(FileNotFoundError), file.open("rb") as lines:
        for number, line in enumerate(lines, 1):
            try:
                if line.strip():
                    yield parse_object(line)
            except ValueError:
                warn(f"{file}:{number} is not a JSON object; passed over")


def append_jsonl(file: Path, entry: Json) -> None:
    """Add one line, on a line of its own even if the last writer was cut off."""
    line = json.dumps(entry, ensure_ascii=False).encode(errors="replace") + b"\n"
    with open(file, "a+b", opener=open_private) as out:
        if out.tell() and os.pread(out.fileno(), 1, out.tell() - 1) != b"\n":
            line = b"\n" + line
        out.write(line)


def _take_lock(descriptor: int, wait: bool | float) -> bool:
    if wait is True:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        return True
    deadline = time.monotonic() + wait
    while True:
        with suppress(BlockingIOError):
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return True
        if time.monotonic() >= deadline:
            return False
        time.sleep(0.02)


@contextmanager
def lock(name: str, wait: bool | float = True) -> Iterator[bool]:
    """Hold <state>/NAME.lock. With wait=False, or after `wait` seconds, yield False if another has it."""
    try:
        descriptor = open_private(STATE / f"{name}.lock", os.O_RDONLY | os.O_CREAT)
    except OSError:
        descriptor = None
    if descriptor is None:
        # Nobody can create the lock on a full or read-only disk, and an alert must still go out.
        yield True
        return
    try:
        yield _take_lock(descriptor, wait)
    finally:
        os.close(descriptor)


def spare_files(name: str) -> list[Path]:
    """Where a note can be kept while the state cannot be written, the best place first."""
    from zlib import crc32

    folder_name = f"anna-spare-{os.getuid()}-{crc32(os.fsencode(STATE)):08x}"
    places = os.getenv("XDG_RUNTIME_DIR"), os.getenv("TMPDIR") or "/tmp", "/dev/shm"
    folders = [Path(place, folder_name) for place in places if place]
    # Anyone can make a folder in /tmp, and notes in it could silence her.
    return [folder / name for folder in folders if not os.path.lexists(folder) or _is_own(folder)]


def _is_own(folder: Path) -> bool:
    return not folder.is_symlink() and folder.stat().st_uid == os.getuid()


def user_files(folder: Path, pattern: str = "*") -> list[Path]:
    """The files in a folder that the user fills, without READMEs, hidden files and editors' backups."""
    return [
        file
        for file in sorted(folder.glob(pattern))
        if not file.is_dir()
        and not re.search(r"(?i)(^|/)([.#]|readme[^/]*$)|~$", str(file.relative_to(folder)))
    ]


def user_programs(folder_name: str) -> list[Path]:
    """The record's "checks" or "senses". A broken link counts, so that it is reported."""
    folder = RECORD / folder_name
    if folder.exists():
        os.scandir(folder).close()  # glob() would take a folder that cannot be read for an empty one
    return [file for file in user_files(folder) if os.access(file, os.X_OK) or not file.exists()]


def record_fault() -> str:
    """Why the record is not where it was, if so. Before the first install there is none to miss."""
    if RECORD.is_dir() and any(entry.name != "lost+found" for entry in RECORD.iterdir()):
        return ""
    for place in RECORD, *RECORD.parents:
        if place.is_symlink() and not place.exists():
            return f"the record is gone: {place} is a link to {place.readlink()}, which is not there"
    if read_hint(STATE / "record-seen.json").get("path") != str(RECORD) and not _is_installed_here():
        return ""
    if RECORD.is_dir():
        return f"the record is gone: {RECORD} is empty, so its disk may not be mounted"
    return f"the record is gone: there is no {RECORD}"


def _is_installed_here() -> bool:
    """For a home whose record has had no commit since the release that began to write record-seen.json."""
    installed = CONFIG_FILE.stem == "anna" and "environment" in read_hint(MANIFEST)
    return installed and not (STATE / "record-seen.json").exists()


def need_record() -> None:
    """Refuse to take a record that is gone for an empty one, or to begin another in its place."""
    if fault := record_fault():
        raise AnnaError(f"{fault}; bring it back, or begin a new one with anna-record init")


def read_manifest() -> Manifest:
    """What anna-install has put in place, and with which environment."""

    def parse(manifest: Json) -> Any:
        shaped({"environment": {}, "module_units": []} | manifest, environment=dict, module_units=list)
        return shaped(manifest, files=dict)

    manifest: Manifest | None = read_state(MANIFEST, parse)
    return manifest or {"files": {}}


def settings_file(role: str) -> Path:
    """The settings that Claude Code gets in this role. Each entity, and each bot, has its own."""
    entity = "" if CONFIG_FILE.stem == "anna" else f"{CONFIG_FILE.stem}-"
    name = f"tg-{os.getenv('ANNA_BOT_INSTANCE') or get('bot.instance')}" if role == "bot" else role
    return Path.home() / f".claude/anna-{entity}{name}-settings.json"


def _use_bundled() -> None:
    """Find the programs and time zones that the Nix package brings, with no wrapper to slow each hook."""
    if not (bundled := read_hint(LIB / "bundled.json")):
        return
    # The programs go last: a session inherits this PATH, and should find the user's own first.
    folders = [*filter(None, os.environ.get("PATH", "").split(":")), *bundled["path"].split(":")]
    os.environ["PATH"] = ":".join(dict.fromkeys(folders))
    os.environ.setdefault("TZDIR", bundled["zones"])
    os.environ["PYTHONTZPATH"] = bundled["zones"]
    if zoneinfo := sys.modules.get("zoneinfo"):  # it reads that variable only when it is imported
        zoneinfo.reset_tzpath()


def login() -> str:
    """The name of the account that Anna runs as."""
    import pwd

    try:
        return pwd.getpwuid(os.getuid()).pw_name
    except KeyError:
        return os.environ.get("USER", "you")


# Settings


def _cache_of(file: Path) -> Path:
    return CACHE / (str(file).replace("/", "%")[-200:] + ".json")


def read_toml(file: Path, check: Callable[[Json, str], None] | None = None) -> Json:
    """Parse TOML through a cache, which spares hooks the import of tomllib and keeps the last good parse."""
    text = read_text(file)
    cached = read_hint(_cache_of(file))
    if cached.get("text") == text and isinstance(cached.get("data"), dict):
        return dict(cached["data"])
    import tomllib

    try:
        data: Json = json.loads(json.dumps(tomllib.loads(text), default=str))
    except tomllib.TOMLDecodeError as error:
        last_line = f"at line {len(text.splitlines())}"
        raise AnnaError(f"{file}: {str(error).replace('at end of document', last_line)}") from None
    if check:
        check(data, text)
    with suppress(OSError):
        write_atomic(_cache_of(file), json.dumps({"text": text, "data": data}))
    return data


def _setting_faults(settings: Json) -> Iterator[tuple[str, str]]:
    """Yield each key that is wrong, and how. A table unlike any of Anna's is the user's own."""
    from difflib import get_close_matches
    from zoneinfo import ZoneInfo

    known = {f"{table}.{key}": value for table, keys in DEFAULTS.items() for key, value in keys.items()}
    formats = {key: form for form in read_toml(LIB / "formats.toml")["format"] for key in form["keys"]}
    for table, values in settings.items():
        if not isinstance(values, dict):
            yield table, "must be inside a [table]"
            continue
        if table not in DEFAULTS:
            for like in get_close_matches(table.lower(), DEFAULTS, 1, 0.75):
                yield table, f"is not a table of Anna's; did you mean [{like}]?"
            continue
        for key, value in ((f"{table}.{name}", value) for name, value in values.items()):
            if key not in known:
                alike = get_close_matches(key.lower(), known, 1)
                yield key, f"is not a setting; did you mean {alike[0]}?" if alike else "is not a setting"
            elif type(value) is not type(known[key]):
                yield key, f"must be of the same type as its default, {json.dumps(known[key])}"
            elif key in formats:
                items = value if isinstance(value, list) else [value]
                if not all(re.fullmatch(formats[key]["pattern"], str(item)) for item in items):
                    yield key, f"must be {formats[key]['wanted']}"
            elif key == "anna.timezone":
                try:
                    ZoneInfo(value)
                except (KeyError, ValueError, OSError):
                    yield key, 'must be a time zone such as "Europe/Berlin", in that letter case'


def check_settings(settings: Json, text: str) -> None:
    for key, fault in _setting_faults(settings):
        end = 0
        for word in key.split("."):
            place = re.compile(rf"^[^#\n]*?(?<![\w-]){re.escape(word)}\W*?[=.\]]", re.M)
            if found := place.search(text, end):
                end = found.end()
        line = text.count("\n", 0, end) + 1
        raise AnnaError(f"{CONFIG_FILE}: {key} {fault} (at line {line})")


def _sound_settings() -> Json:
    """What can be saved of a faulty config: each line that parses, less each setting that is wrong."""
    import tomllib

    kept, waiting = "", ""
    for line in read_text(CONFIG_FILE).splitlines(keepends=True)[:1000]:
        waiting += line  # a list may span lines
        for lines in waiting, line:
            with suppress(tomllib.TOMLDecodeError):
                tomllib.loads(kept + lines)
                kept, waiting = kept + lines, ""
                break
    settings: Json = json.loads(json.dumps(tomllib.loads(kept), default=str))
    for key, _ in list(_setting_faults(settings)):
        table, _, name = key.partition(".")
        if name:
            del settings[table][name]
        else:
            del settings[table]
    return settings


def _config_absence() -> str:
    try:
        return "" if read_text(CONFIG_FILE).strip() else "is empty"
    except OSError:
        return "" if CONFIG_FILE.exists() else "is missing"


def _last_good_settings() -> Json | None:
    settings = read_hint(_cache_of(CONFIG_FILE)).get("data")
    return settings if isinstance(settings, dict) else None


def load_settings() -> tuple[Json, str, bool]:
    """The user's settings, what is wrong with their file, and whether the settings are known to be whole."""
    if (absence := _config_absence()) and (last_good := _last_good_settings()):
        advice = "bring it back, or write a comment in it if you want only the defaults"
        return last_good, f"{CONFIG_FILE} {absence}, though it had settings; {advice}", True
    try:
        return read_toml(CONFIG_FILE, check_settings) if CONFIG_FILE.exists() else {}, "", True
    except (AnnaError, OSError) as fault:
        error = str(fault)
    if (last_good := _last_good_settings()) is not None:
        return last_good, error, True
    try:
        return _sound_settings(), error, False
    except OSError:
        return {}, error, False


def get(key: str, default: Any = None) -> Any:
    """The setting with this dotted key."""
    value: Any = CFG
    for word in key.split("."):
        if not isinstance(value, dict) or word not in value:
            return default
        value = value[word]
    return value


def path(key: str, default: str = "") -> Path:
    """The setting with this dotted key, as a path with ~ expanded."""
    return Path(get(key, default)).expanduser()


def _zone() -> ZoneInfo:
    """The user's zone, which is also `TZ`. The gate lets a read through without the time to load it."""
    global TZ
    if "TZ" not in globals():
        from zoneinfo import ZoneInfo

        TZ = ZoneInfo(get("anna.timezone"))
    return TZ


if not TYPE_CHECKING:  # where it would hide every misspelt name

    def __getattr__(name: str) -> ZoneInfo:
        if name != "TZ":
            raise AttributeError(f"anna_cfg has no {name}")
        return _zone()


def now() -> datetime:
    """This moment, in the user's zone."""
    return datetime.now(_zone())


def parse_time(stamp: str) -> datetime:
    """Read a stored ISO 8601 time, in the user's zone unless it names another."""
    moment = datetime.fromisoformat(stamp)
    return moment.astimezone(_zone()) if moment.tzinfo else moment.replace(tzinfo=_zone())


def span(seconds: float) -> str:
    """A length of time, as people say it."""
    if seconds < 2 * 3600:
        return f"{seconds / 60:.0f} min"
    return f"{seconds / 3600:.0f} h" if seconds < 2 * 86400 else f"{seconds / 86400:.0f} days"


def parse_span(text: str) -> float:
    """The seconds in a SPAN, such as 90min."""
    units = {"minutes": 60, "mins": 60, "hours": 3600, "hrs": 3600, "days": 86400, "weeks": 7 * 86400}
    units |= {"seconds": 1, "secs": 1}
    if found := re.fullmatch(r"(\d{1,6}(?:\.\d+)?) ?([a-z]+)", text.strip().lower()):
        for word, seconds in units.items():
            if word.startswith(found[2]) and 60 <= float(found[1]) * seconds <= 400 * 86400:
                return float(found[1]) * seconds
    raise AnnaError("a SPAN is from a minute to 400 days, such as 90min, 26h or 8d", 2)


def short_host(name: str) -> str:
    """The name that root@NAS.lan and nas have in common. A public name or an address stays whole."""
    return re.sub(r"\.(lan|local|home|internal|localdomain|home\.arpa)$", "", name.rpartition("@")[2].lower())


def has_direct_bot() -> bool:
    """Whether a button or a /command can reach anna-act."""
    return bool(get("bot.enabled") and get("bot.transport") == "direct")


def bot_token(instance: str) -> str:
    file = path("paths.secrets") / f"telegram-{instance}"
    try:
        token = read_text(file).strip()
    except OSError as error:
        raise AnnaError(f"cannot read the bot's token from {file}: {error.strerror}") from None
    if not re.fullmatch(r"[\w:-]+", token, re.ASCII):
        raise AnnaError(f"{file} must hold the token from BotFather, on one line, and nothing else")
    return token


def ntfy_address() -> str:
    """On NixOS the settings are public, so there it is kept as a secret."""
    with suppress(OSError):
        return str(get("notify.ntfy_url") or read_text(path("paths.secrets") / "ntfy-url").strip())
    return ""


def paired_senders(instance: str) -> list[str]:
    """The Telegram users who have paired. anna-tg-pair keeps this file, in the Telegram plugin's format."""

    def parse(access: Json) -> list[str]:
        access = shaped({"allowFrom": [], "pending": {}} | access, allowFrom=list, pending=dict)
        return [str(sender) for sender in access["allowFrom"]]

    return read_state(STATE / f"telegram-{instance}/access.json", parse) or []


def _destination_loss(sender: Path) -> str | None:
    """What a sender has lost since it was set up, or empty. None means that it is off."""
    declared = dict(re.findall(r"^# (setting|secret): (\S+)", read_text(sender), re.M))
    setting = declared.get("setting", "")
    secret = path("paths.secrets") / declared["secret"] if "secret" in declared else None
    mark, was_on_by = STATE / "destinations" / sender.name, None
    with suppress(OSError):
        was_on_by = read_text(mark)
    if get(setting) or (secret and os.path.lexists(secret)):
        is_on_by = "setting" if get(setting) else "secret"
        if is_on_by != was_on_by and STATE.is_dir():
            with suppress(OSError):
                write_atomic(mark, is_on_by)
        if secret and is_on_by == "secret" and not (secret.exists() and secret.stat().st_size):
            return f"the secret {secret} is {'empty' if secret.exists() else 'a link to nothing'}"
        return ""
    if was_on_by is None:
        return None
    if was_on_by == "secret":
        return f"the secret {secret} is missing"
    table, _, key = setting.partition(".")
    if key not in _OWN_SETTINGS.get(table, {}):
        return f"{setting} is no longer in {CONFIG_FILE}"
    with suppress(OSError):  # the settings turn it off in so many words
        mark.unlink()
    return None


def destinations() -> dict[str, str]:
    """The senders that messages are for, each with what it has lost, if anything.

    The head of a sender names the setting, or the secret, that turns it on.
    """
    losses = {file.name: _destination_loss(file) for file in sorted(LIB.glob("senders/[a-z]*"))}
    return {name: loss for name, loss in losses.items() if loss is not None}


def can_reach_user() -> bool:
    return bool(destinations())


def paused() -> str:
    """For how long Anna is paused, in words, or empty. A pause that cannot be read still holds."""
    file = STATE / "pause.json"
    if not file.exists():
        return ""
    try:
        until = parse_time(read_hint(file)["until"])
    except WRONG_SHAPE:
        return "until you resume"
    return f"until {until:%F %H:%M}" if until.timestamp() > time.time() else ""


# Findings


class Finding:
    """One thing that a check saw. docs/checks.md describes the fields."""

    MARKS = ("⛔", "⚠", "OK")  # worst first

    def __init__(
        self,
        mark: str,
        text: str,
        *,
        id: str = "",
        unverified: bool = False,
        host: str = "",
        urgent: bool = False,
        fix: str = "",
        metrics: Mapping[str, float] | None = None,
        detail: str = "",
        section: str = "",
        changes: Sequence[Json] = (),
        state: str = "",
        told: bool = False,
        name: str = "",
        lasting: bool = False,
        part: str = "",
        hides: Sequence[str] = (),
        counts: Sequence[str] = (),
        was: str = "",
        events: Sequence[Event] = (),
    ) -> None:
        self.mark = mark
        self.text = text
        self.id = id
        self.unverified = unverified
        self.host = host
        self.urgent = urgent
        self.fix = fix
        self.metrics = dict(metrics or {})
        self.detail = detail
        self.section = section
        self.changes = list(changes)
        self.state = state
        self.told = told
        self.name = name
        self.lasting = lasting
        self.part = part
        self.hides = list(hides)
        self.counts = list(counts)
        self.was = was
        self.events = list(events)

    @classmethod
    def parse(cls, data: Json) -> Finding:
        """Read one from JSON, or raise ValueError. Fields that are unknown or null are passed over."""
        if data.get("mark") not in cls.MARKS or not isinstance(data.get("text"), str):
            raise ValueError("a finding needs a text, and a mark that is OK, ⚠ or ⛔")
        finding = cls(data["mark"], data["text"])
        for name, empty in list(vars(finding).items()):
            value = data.get(name)
            if name == "id" and type(value) is int:
                value = str(value)
            elif name == "detail" and isinstance(value, list):
                value = "\n".join(map(str, value))
            if value is None:
                continue
            if type(value) is not type(empty):
                raise ValueError(f"a finding's {name} must be like {json.dumps(empty)}")
            setattr(finding, name, value)
        # The comparison also refuses NaN.
        if not all(type(value) in (int, float) and abs(value) < 1e300 for value in finding.metrics.values()):
            raise ValueError("a finding's metrics must be numbers")
        if not all(isinstance(word, str) for word in (*finding.hides, *finding.counts)):
            raise ValueError("a finding's hides and counts must be lists of names")
        for change in finding.changes:
            match change:
                case {"ts": str(), "text": str()}:
                    continue
            raise ValueError("each of a finding's changes needs a ts and a text")
        return finding

    def to_json(self) -> Json:
        """The fields that are set."""
        return {"mark": self.mark, "text": self.text} | {
            name: value for name, value in vars(self).items() if value
        }

    def is_muted(self, muted: Iterable[str]) -> bool:
        """Whether one of these names is `all`, its section, SECTION/ID, or its host in any spelling."""
        own = "all", self.section, f"{self.section}/{self.id}"
        host = short_host(self.host)
        return any(name in own or ("/" not in name and short_host(name) == host) for name in muted)

    def hides_thing(self, thing: str, part: str) -> bool:
        """Whether this finding says that its check could not see the thing with that id, in that part."""
        is_dead = self.state in ("down", "unreachable")
        if not is_dead and not self.unverified:
            return False
        if self.hides:
            return part in self.hides or not part
        return is_dead or not self.id or f"{thing}:".startswith(f"{self.id}:")

    def line(self) -> str:
        """As people read it."""
        return f"{self.mark} {self.text} (unverified)" if self.unverified else f"{self.mark} {self.text}"


def with_section(section: str, text: str) -> str:
    """A finding's words, with its section unless they name that themselves."""
    is_named = re.search(rf"(?<![^\W_]){re.escape(section.lower())}(?![^\W_])", text.lower())
    return text if is_named else f"{section}: {text}"


def as_watched(section: str, findings: list[Finding], expected: Mapping[str, Expected]) -> list[Finding]:
    """A section's findings, with a ⛔ for each expected thing that is gone, and none if it is often off."""
    often_off = {short_host(name) for name in get("watch.often_off")}
    for finding in findings:
        if finding.state == "unreachable" and often_off & {section.lower(), short_host(finding.host)}:
            finding.mark, finding.unverified = "⚠", True
        elif finding.state == "gone" and finding.id in expected:
            finding.mark = "⛔"
    seen = {name for finding in findings for name in (finding.id, finding.was)}
    gone = []
    for thing, known in expected.items():
        if thing not in seen and not any(finding.hides_thing(thing, known["part"]) for finding in findings):
            where = "" if known["host"] in ("", "local") else f" on {known['host']}"
            text = f"{known['name']}{where} is gone"
            gone.append(Finding("⛔", text, id=thing, section=section, state="gone", **known))
    return findings + gone


def muted_names() -> set[str]:
    """All that the watch's mutes cover now, for Finding.is_muted(). If that cannot be read, nothing is."""
    with suppress(*WRONG_SHAPE):
        return {name for name, until in read_hint(STATE / "watch/muted.json").items() if until > time.time()}
    return set()


class Round:
    """How things stood at the watch's latest look. anna-follow writes it."""

    def __init__(self, stored: Json) -> None:
        self.moment = parse_time(stored["ts"])
        self.findings = [Finding.parse(finding) for finding in stored["findings"]]
        self.faults = [shaped(fault, key=str, text=str, acked=bool, muted=bool) for fault in stored["faults"]]
        self.since = parse_time(stored.get("since") or stored["ts"])  # when it last came back from a silence
        self.incidents: list[Incident] = list(stored.get("incidents", []))
        self.checks: dict[str, Check] = dict(stored.get("checks", {}))
        self.expected: dict[str, dict[str, Expected]] = dict(stored.get("expected", {}))

    def is_stale(self) -> bool:
        """Whether two rounds have been missed. A round may itself take ten minutes."""
        return bool(abs(time.time() - self.moment.timestamp()) > (2 * get("watch.every_min") + 10) * 60)


def read_round() -> Round | None:
    with suppress(*WRONG_SHAPE):
        return Round(read_hint(STATE / "watch/round.json"))
    return None


class CheckFile:
    """What a file in the record's checks/ says of itself. Only a call of a ready-made check has a `kind`."""

    _HEAD_LINE = r"(?im)^#[ \t]*(needs|every)[ \t]*:(.*)\n?"
    _HEAD_LINES = 30
    # The words must mean the same without a shell, so none may hold a variable, a pattern or a ~.
    _CALL = (
        r"(?P<head>#![^\r\n]*\n(?:#.*\n|\n)*)"
        r'exec "\$\{ANNA_CHECKS[^}]*\}/(?P<kind>[a-z-]+)"'
        r"""(?P<words>(?: (?:[\w@%+=:,./ -]|'[^']*'|"[^"$`\\]*"|\\')*)?)\n*"""
    )

    def __init__(self, file: Path) -> None:
        import shlex

        self.file, self.kind, self.every = file, "", ""
        self.args: list[str] = []
        self.needs: list[str] = []
        text = ""
        with suppress(OSError), file.open("rb") as script:
            text = script.read(1 << 16).decode(errors="surrogateescape")
        call = re.fullmatch(self._CALL, text)
        if call and (LIB / "checks" / call["kind"]).exists() and os.access(file, os.X_OK):
            self.kind, self.args = call["kind"], shlex.split(call["words"])
        for key, value in re.findall(self._HEAD_LINE, self._head(text)):
            if key.lower() == "every":
                self.every = value.strip()
                continue
            for name in filter(None, map(str.strip, value.split(","))):
                self.needs += [name] if os.path.lexists(file.parent / name) else name.split()

    @classmethod
    def _head(cls, text: str) -> str:
        call = re.fullmatch(cls._CALL, text)
        return call["head"] if call else "".join(text.splitlines(keepends=True)[: cls._HEAD_LINES])

    @classmethod
    def with_head(cls, text: str, needs: Sequence[str], every: str) -> str:
        """A check's script, with these in place of the `# needs:` and `# every:` lines that it had."""
        head = cls._head(text)
        first, _, others = re.sub(cls._HEAD_LINE, "", head).partition("\n")
        lines = [first]
        if needs:
            lines.append(f"# needs: {', '.join(dict.fromkeys(needs))}")
        if every:
            lines.append(f"# every: {every}")
        return "\n".join([*lines, others]) + text[len(head) :]


def read_checks() -> dict[str, CheckFile]:
    """The user's checks, by name."""
    return {file.name: CheckFile(file) for file in user_programs("checks")}


def need_fault(name: str, need: str, needs: Mapping[str, Sequence[str]]) -> str:
    """Why the check `name` cannot need that one, if so. `needs` is what each check needs already."""
    if need not in (name, *needs, *BUILT_IN_SECTIONS):
        return f"{name} cannot need {need}, since there is no such check"
    ways, seen = [[need]], {need}
    for way in ways:
        if way[-1] == name:
            return f"{name} cannot need {need}, since that makes a circle: {' needs '.join([name, *way])}"
        further = [other for other in needs.get(way[-1], []) if other not in seen]
        seen.update(further)
        ways.extend([*way, other] for other in further)
    return ""


def network_fault(error: BaseException) -> str:
    """Why a connection failed, in plain words."""
    import socket

    if isinstance(cause := getattr(error, "reason", None), BaseException):  # urllib wraps it
        error = cause
    if isinstance(error, socket.gaierror):
        return "its name is not known" if error.errno == socket.EAI_NONAME else "its name cannot be looked up"
    if isinstance(error, TimeoutError):
        return "no reply came in time"
    if words := getattr(error, "verify_message", ""):
        return f"its certificate is not valid: {words}"
    if type(error).__module__ == "ssl":
        words = str(getattr(error, "reason", None) or "it hung up").replace("_", " ").lower()
        return f"no secure connection could be made: {words}"
    if isinstance(error, OSError) and error.errno:
        return os.strerror(error.errno)
    return shorten(str(getattr(error, "reason", error)), 200) or "its answer makes no sense"


def report_looks(look: Callable[[list[str]], list[Finding]]) -> None:
    """The body of a ready-made check that only waits on the network. `look` takes one check's arguments.

    With `--many` it reads {section: arguments}, and prints a Look for each as soon as that has ended.
    """
    if sys.argv[1:] != ["--many"]:
        report(look(sys.argv[1:]))
        return
    from threading import Lock

    checks: dict[str, list[str]] = json.load(sys.stdin)
    starting, printing = Lock(), Lock()

    def report_one(section: str) -> None:
        with starting:  # one after another, so that none is timed while it waits for the processor
            time.sleep(0.02)
        try:
            findings = look(checks[section])
        except Exception as error:  # it must cost only this check
            findings = [Finding("⚠", f"{section}: the check failed: {error}", unverified=True)]
        ended: Look = {"section": section, "findings": [finding.to_json() for finding in findings]}
        with printing:
            print(json.dumps(ended), flush=True)

    parallel(report_one, list(checks), 500)


def report(findings: Iterable[Finding], host: str = "") -> None:
    """Print a ready-made check's findings: as JSON under anna-checks, and otherwise as lines.

    In JSON a failure is a finding too, so that the watch knows which host cannot be seen.
    """
    section = os.getenv("ANNA_SECTION")
    try:
        for finding in findings:
            finding.host = finding.host or host
            print(json.dumps(finding.to_json()) if section else finding.line())
    except _Unreachable as error:
        silent = Finding("⛔", str(error), id="(host)", host=host, state="unreachable")
        print(json.dumps(silent.to_json()) if section else silent.line())
    except AnnaError as error:
        if not section or error.status == 2:
            raise
        failure = Finding("⚠", f"{section}: the check failed: {error}", unverified=True, host=host)
        print(json.dumps(failure.to_json()))


@contextmanager
def check_memory(subject: str) -> Iterator[Json]:
    """What a ready-made check noted at earlier looks, to change in place."""
    name = re.sub(r"[^\w.@-]+", "_", f"{PROGRAM} {os.getenv('ANNA_SECTION', '')} {subject}".strip())
    file = STATE / f"checks/{name}.json"
    memory = read_state(file, lambda stored: shaped(stored, notes=dict)["notes"]) or {}
    before = json.dumps(memory)
    if os.getenv("ANNA_ADDING"):  # adding a check again takes things as they are now
        memory.clear()
    try:
        yield memory
    except WRONG_SHAPE:
        if before != "{}":
            set_aside(file)
        raise
    if json.dumps(memory) != before:
        with suppress(OSError):
            write_atomic(file, json.dumps({"notes": memory}))


# Looking at a machine


class _Unreachable(AnnaError):
    """The host does not answer at all. report() makes that a fault, where other failures are unverified."""


def need_login(host: str, result: CompletedProcess[str]) -> None:
    """Refuse if run_on() never got as far as its command."""
    if not host or result.returncode != SSH_FAILED:
        return
    said = reason(result)  # only the last line, since a banner may hold any words
    for pattern, why in _SSH_SILENCES:
        if re.search(pattern, said):
            raise _Unreachable(f"{host} does not answer: {why}")
    raise AnnaError(said)


def counted(number: float, noun: str) -> str:
    """As in "1 error" and "3 errors"."""
    return f"{number:.0f} {noun}" if number == 1 else f"{number:.0f} {noun}s"


class Thing:
    """A pool, a disk or the like. It gives a finding for each trouble, or one that says that it is well."""

    def __init__(self, name: str, id: str, host: str, lasting: bool = False, was: str = "") -> None:
        self.name, self.id, self.host, self.lasting, self.was = name, id, host, lasting, was
        self.metrics: dict[str, float] = {}
        self.counts: list[str] = []
        self.troubles: list[Finding] = []

    def finding(self, mark: str, state: str, words: str) -> Finding:
        text = f"{self.name} on {self.host} {words}" if self.host else f"{self.name} {words}"
        return Finding(
            mark, text, id=self.id, state=state, name=self.name, lasting=self.lasting, was=self.was
        )

    def add(self, mark: str, state: str, words: str, fix: str = "", detail: str = "") -> None:
        trouble = self.finding(mark, state, words)
        trouble.fix, trouble.detail = fix, detail
        self.troubles.append(trouble)

    def grade(self, value: float, limits: Sequence[float], state: str, words: str) -> None:
        """Add a trouble if the value has reached the first limit, for ⚠, or the second, for ⛔."""
        if value >= min(limits):
            self.add("⛔" if value >= limits[1] else "⚠", state, words)

    def findings(self, if_well: str) -> list[Finding]:
        """The worst first, which carries the metrics."""
        findings = sorted(self.troubles, key=lambda trouble: Finding.MARKS.index(trouble.mark))
        findings = findings or [self.finding("OK", "", if_well)]
        findings[0].metrics, findings[0].counts = self.metrics, self.counts
        return findings


class Answer:
    """What one command of the probe printed."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self.errors: list[str] = []
        self.status = TIMED_OUT  # until it is seen to end

    @property
    def text(self) -> str:
        return "\n".join(self.lines)

    def is_hung(self) -> bool:
        return self.status in (TIMED_OUT, 128 + signal.SIGTERM)

    def complaint(self) -> str:
        if self.is_hung():
            return "it gave no answer in time"
        return (
            shorten("".join(self.errors[-1:] or self.lines[-1:]), 200)
            or f"it failed with status {self.status}"
        )

    def files(self) -> dict[str, str]:
        """The text of each file, where every line begins with its file's name and a colon."""
        lines: dict[str, list[str]] = {}
        for name, _, line in (line.partition(":") for line in self.lines):
            lines.setdefault(name, []).append(line)
        return {name: "\n".join(content) for name, content in lines.items()}

    def links(self) -> dict[str, str]:
        """Where each link leads, in what `ls -l` printed."""
        return dict(re.findall(r"(?m) (\S+) -> (\S+)$", self.text))


class Probe:
    """The answers of lib/machine/probe.sh, by their questions. That file describes the variables."""

    VARIABLES = ("parts", "names", "scope", "refused", "plumbing", "known_packages", "count_updates")

    def __init__(self, host: str, printed: str) -> None:
        self.host, self.printed = host, printed
        self.where = f" on {host}" if host else ""
        self.answers: dict[str, Answer] = {}
        for kind, question, text in re.findall(r"(?m)^@(began|out|err|status)\t(.*?)\t(.*)\n", printed):
            answer = self.answers.setdefault(question, Answer())
            if kind == "out":
                answer.lines.append(text)
            elif kind == "err":
                answer.errors.append(text)
            elif kind == "status" and text.isdecimal():
                answer.status = int(text)

    @classmethod
    def ask(cls, host: str, **variables: str) -> Probe:
        """Run it on the host, or with no host here. What has not ended in time is an answer that hung."""
        import shlex

        head = "".join(f"{name}={shlex.quote(variables.get(name, ''))}\n" for name in cls.VARIABLES)
        whole = get("watch.check_seconds")
        head += f"seconds={whole // 2} df_seconds={whole // 6}\n"
        # All goes on standard input, since the login shell may be csh or fish, which quote otherwise.
        result = run_on(host, ["sh", "-s"], whole - 10, head + read_text(LIB / "machine/probe.sh"))
        need_login(host, result)
        probe = cls(host, result.stdout)
        if "probe" not in probe.answers:
            raise AnnaError(reason(result))
        return probe

    def __getitem__(self, question: str) -> Answer:
        """A question that was never reached counts as one that hung."""
        return self.answers.get(question) or Answer()

    def __contains__(self, question: str) -> bool:
        return question in self.answers

    def named(self, kind: str) -> dict[str, Answer]:
        """The answers to questions such as `pool NAME`, by that name."""
        start = f"{kind} "
        return {
            name[len(start) :]: one for name, one in sorted(self.answers.items()) if name.startswith(start)
        }


# Redaction and the stream


@cache
def _redaction_table() -> Json:
    return read_toml(LIB / "redact.toml")


@cache
def _expanded(pattern: str) -> re.Pattern[str]:
    for name, part in _redaction_table()["parts"].items():
        pattern = pattern.replace(f"<{name}>", part)
    return re.compile(pattern)


def _rules_for(text: str) -> Iterator[re.Pattern[str]]:
    lower = text.lower()
    for rule in _redaction_table()["rule"]:
        if any(word in lower for word in rule["when"]):
            yield _expanded(rule["pattern"])


@cache
def _own_topics() -> list[str]:
    """The name of one of the user's ntfy topics is as good as a password, whatever it looks like."""
    addresses, names = [ntfy_address()], []
    with suppress(OSError):
        addresses.append(read_text(path("paths.secrets") / "ntfy-inbound").strip())
    for address in addresses:
        server, _, topic = address.partition("?")[0].rstrip("/").rpartition("/")
        if topic:
            names.append(topic if len(topic) >= _TOPIC_MIN else f"{server.rpartition('/')[2]}/{topic}")
    return sorted(names, key=len, reverse=True)


@cache
def _merlin_redact() -> Callable[[str], str]:
    """redact() from the first redact.py in the checkout that MERLIN_PATH names, or no change."""
    for file in sorted(Path(folder).rglob("redact.py")) if (folder := os.getenv("MERLIN_PATH")) else []:
        from runpy import run_path

        found: Callable[[str], str] = run_path(str(file)).get("redact", str)
        return found
    return str


def _redact_through(view: Json, text: str) -> str:
    """Hide the secrets that show once the view's pattern is replaced, and change nothing else."""
    from bisect import bisect_right

    pieces, starts, shifts, done = [], [0], [0], 0  # from each start on, the view is `shift` behind the text
    for match in re.finditer(view["find"], text):
        pieces += [text[done : match.start()], view["put"]]
        done = match.end()
        shifts.append(shifts[-1] + len(match[0]) - len(view["put"]))
        starts.append(done - shifts[-1])
    if not pieces:
        return text
    seen = "".join([*pieces, text[done:]])
    spans = sorted(
        match.span(match.lastindex or 0) for rule in _rules_for(seen) for match in rule.finditer(seen)
    )
    pieces, done = [], 0
    for start, end in spans:
        first, last = (place + shifts[bisect_right(starts, place) - 1] for place in (start, end - 1))
        if first >= done:
            pieces += [text[done:first], REDACTED]
        done = max(done, last + 1)
    return "".join([*pieces, text[done:]])


def _redact_views(stage: str, text: str) -> str:
    for view in _redaction_table()[stage]:
        if any(sign in text for sign in view["when"]) if "when" in view else not text.isascii():
            text = _redact_through(view, text)
    return text


def redact(text: str) -> str:
    """Replace every secret that lib/redact.toml describes with [REDACTED]."""

    def hide(match: re.Match[str]) -> str:
        start, end = match.span(match.lastindex or 0)
        return f"{match.string[match.start() : start]}{REDACTED}{match.string[end : match.end()]}"

    for topic in _own_topics():
        text = text.replace(topic, REDACTED)
    text = _redact_views("view_before", text)
    for rule in _rules_for(text):
        text = rule.sub(hide, text)
    return _merlin_redact()(_redact_views("view_after", text))


def shorten(text: str, limit: int) -> str:
    """The text on one line, redacted, and cut to the limit. Joining or cutting may show a secret anew."""
    clean = redact(text)
    line = " ".join(re.sub(r"[\0-\x1f\x7f-\x9f]", " ", clean).split())
    for _ in range(_SHORTEN_TRIES):
        if line != clean:
            line = clean = redact(line)
        if len(line) <= limit:
            break
        line = line[: limit - 1] + "…"
    return line


def context_size(text: str) -> int:
    """The length as Claude Code counts it against CONTEXT_MAX: in UTF-16 units, so an emoji takes two."""
    return len(text.encode("utf-16-le", "replace")) // 2


def stream(
    text: str, source: str = PROGRAM, session: str = "", for_brain: bool = False, event: Json | None = None
) -> None:
    """Append a line to today's stream. A restricted role's line always names that role first.

    `event` says the same as data, for scripts. It has a `kind`, and its texts are redacted and cut too.
    """
    if RESTRICTED and source != RESTRICTED:
        source = f"{RESTRICTED}:{source}"
    entry: Json = {"from": shorten(source, 60)}
    if session:
        entry["sid"] = session
    if for_brain:
        entry["for"] = "brain"
    entry["text"] = shorten(text, STREAM_TEXT_MAX)
    if event:
        entry["event"] = {
            name: shorten(value, STREAM_TEXT_MAX) if isinstance(value, str) else value
            for name, value in event.items()
        }
    # Appending is safe without the lock, which only keeps the lines in order and guards a rewrite.
    with lock("stream", wait=_STREAM_LOCK_SECONDS):
        moment = now()
        stamp = {"ts": moment.isoformat(timespec="milliseconds")}
        append_jsonl(STATE / f"stream/{moment.date()}.jsonl", stamp | entry)


def try_stream(
    text: str, source: str = PROGRAM, session: str = "", for_brain: bool = False, event: Json | None = None
) -> None:
    """stream(), for a job that must go on when the disk is full."""
    try:
        stream(text, source, session, for_brain, event)
    except OSError as error:
        warn(f"cannot write to the stream: {explain(error)}")


def _event_of_format_1(entry: Json) -> StreamEvent:
    """A stream line of format 1 has no `event`, so one is worked out from its words."""
    source, text = entry["from"], entry["text"]
    for role, speaker in ("user", USER), ("assistant", NAME):
        if (entry.get("sid") or source == "bot") and text.startswith(f"{speaker}: "):
            return {"kind": "said", "role": role}
    if source.endswith(" → Telegram"):
        return {"kind": "sent", "by": source.removesuffix(" → Telegram")}
    if source.endswith("clock") and text.startswith("done "):
        return {"kind": "clock", "verb": "done"}
    return {"kind": "hook-failed"} if text.startswith("⚠ hook failed") else {}


def read_stream_day(file: Path) -> Iterator[tuple[int, datetime, StreamLine]]:
    """Yield the number, the time and the entry of each line in one day's file, if there is one."""
    with suppress(FileNotFoundError), file.open("rb") as lines:
        for number, line in enumerate(lines, 1):
            if not line.strip():
                continue
            try:
                entry: Any = shaped(parse_object(line), **{"from": str, "text": str})
                moment = parse_time(entry["ts"])
            except WRONG_SHAPE:
                warn(f"{file}:{number} is not a line with a time, a source and a text; passed over")
                continue
            if not isinstance(entry.get("event"), dict):
                entry["event"] = _event_of_format_1(entry)
            yield number, moment, entry


def read_stream(since: datetime) -> Iterator[tuple[datetime, StreamLine]]:
    """Yield the time and the entry of each stream line after this moment, oldest first."""
    first = since.astimezone(_zone()).date()
    for offset in range((now().date() - first).days + 1):
        for _, moment, entry in read_stream_day(STATE / f"stream/{first + timedelta(offset)}.jsonl"):
            if moment.timestamp() > since.timestamp():
                yield moment, entry


# Forgetting


class Eraser:
    """Replaces one text with [REDACTED] in a store, and counts. Each store's writer gets one from main()."""

    TEXT_MIN = 4
    CUT_MIN, CUT_MAX = 8, 1000  # how much of the text may stand before a "…" for that to count as a copy
    AROUND_A_SECRET_MIN = 16  # fewer characters beside a [REDACTED] are only a label, which other texts share
    ELLIPSIS = r"(?:…|\\{1,8}u2026)"
    GAP = r"(?:(?<=\n)>|[\s\x00-\x1f\x7f+]|\\{1,8}(?:[nrt ]|u00[01][0-9a-f])|%20|%0[9AD]|\xc2\xa0)+"

    def __init__(self, text: str, dry_run: bool = False) -> None:
        self.text = text
        self.dry_run = dry_run
        self.count = 0
        from unicodedata import normalize

        forms = [text, text.lower(), normalize("NFC", text), normalize("NFD", text)]
        if len((redacted := redact(text)).replace(REDACTED, "")) >= self.AROUND_A_SECRET_MIN:
            forms.append(redacted)
        # anna-forget also uses it on bytes, so it is one line, and no class holds more than ASCII.
        self.pattern = re.compile("|".join(map(self._whole_or_cut, dict.fromkeys(forms))))

    def _whole_or_cut(self, text: str) -> str:
        pieces = [self._spellings(piece) for piece in re.findall(r"(?s)[\s\x00-\x1f\x7f]+|\\+|.", text)]
        start, rest = pieces[: self.CUT_MIN], "".join(pieces[self.CUT_MAX :])
        cuttable = [*pieces[self.CUT_MIN : self.CUT_MAX], rest]
        ends = "".join(f"(?:{piece}|(?={self.ELLIPSIS}))" for piece in cuttable)
        return f"{''.join(start)}{ends}{self.ELLIPSIS}?"

    def _spellings(self, piece: str) -> str:
        """A character or a gap as it stands in JSON at any depth, in markup, in a URL or in a command."""
        from html.entities import codepoint2name

        code = ord(piece[0])
        if piece.isascii() and piece.isalnum():
            return piece
        if piece[0].isspace() or code < 0x20 or code == 0x7F:
            return self.GAP
        if piece[0] == "\\":
            return rf"(?:\\{{{len(piece)},{8 * len(piece)}}}|(?:%5[Cc])+)"
        units = re.findall("....", piece.encode("utf-16-be", "surrogatepass").hex())
        escapes = [
            "".join(rf"\\{{1,8}}u{unit}" for unit in units),
            "".join(f"%{byte:02x}" for byte in piece.encode(errors="replace")),
            f"&(?:#{code}|#x{code:x}|{codepoint2name.get(code, f'#{code}')});",
        ]
        if piece == "'":
            escapes += [r"""'\\{0,7}"'\\{0,7}"'""", r"'\\{1,8}''"]
        backslashes = r"\\{0,7}" if piece in "\"'/$`" else ""
        return f"(?:(?i:{'|'.join(escapes)})|{backslashes}{re.escape(piece)})"

    def erase(self, text: str) -> str:
        """The text without it. In a dry run, the caller must not store the result."""
        erased, count = self.pattern.subn(REDACTED, text)
        self.count += count
        return erased

    def erase_fields(self, value: Any, fields: Sequence[str], is_free_text: bool = False) -> Any:
        """A JSON value without it in the strings under these keys, at any depth."""
        if isinstance(value, dict):
            return {
                key: self.erase_fields(inner, fields, is_free_text or key in fields)
                for key, inner in value.items()
            }
        if isinstance(value, list):
            return [self.erase_fields(inner, fields, is_free_text) for inner in value]
        return self.erase(value) if is_free_text and isinstance(value, str) else value

    def erase_json(self, document: str, fields: Sequence[str]) -> str:
        try:
            value = json.loads(document)
        except ValueError:  # what is damaged has no keys left to spare
            return self.erase(document)
        erased = self.erase_fields(value, fields)
        if erased == value:
            return document
        ending = document[len(document.rstrip()) :]
        indent = 1 if "\n" in document.strip() else None
        return json.dumps(erased, ensure_ascii=document.isascii(), indent=indent) + ending

    def rewrite(self, file: Path, change: Callable[[str], str]) -> None:
        """Replace the file if `change` alters it. Its mode and time stay, since stores go by both."""
        if not file.is_file() or file.is_symlink():
            return
        before, text = file.stat(), file.read_bytes().decode(errors="surrogateescape")
        changed = change(text)
        if changed != text and not self.dry_run:
            write_atomic(file, changed, before.st_mode & 0o777)
            # A nanosecond later, so that an index still sees that it changed.
            os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns + 1))

    def text_file(self, file: Path) -> None:
        self.rewrite(file, self.erase)

    def json_file(self, file: Path, *fields: str) -> None:
        self.rewrite(file, lambda text: self.erase_json(text, fields))

    def jsonl_file(self, file: Path, *fields: str) -> None:
        self.rewrite(file, lambda text: "\n".join(self.erase_json(line, fields) for line in text.split("\n")))

    def set_aside_copies(self, folder: Path, names: str = "*") -> None:
        """What set_aside() left in this folder, and the drafts of a write_atomic() that was killed."""
        for file in [*folder.glob(f"{names}.damaged-*"), *folder.glob(f".{names}.*.tmp")]:
            self.text_file(file)


def _scrub_store(scrub: Callable[[Eraser], None]) -> None:
    """Carry out `--scrub [--dry-run]`, by which anna-forget reaches each store through its writer."""
    if sys.argv[2:] not in ([], ["--dry-run"]):
        raise AnnaError("--scrub takes only --dry-run; see anna-forget --help", 2)
    if not_the_user():
        raise AnnaError("no model may erase a text; the user runs anna-forget in a terminal of their own")
    text = sys.stdin.read().strip()
    if len(text) < Eraser.TEXT_MIN:
        raise AnnaError("the text to erase must come on standard input; see anna-forget --help", 2)
    eraser = Eraser(text, dry_run="--dry-run" in sys.argv)
    scrub(eraser)
    print(json.dumps({"count": eraser.count}))


# The gate


def gate_file(session: str, kind: str) -> Path:
    """Where a session's verdicts are kept, or with a `kind`, its held calls or its edits of hosts' pages."""
    name = re.sub(r"[^\w-]", "_", session)
    return STATE / (f"gate-calls/{name}.{kind}.jsonl" if kind else f"gate/{name}.jsonl")


# Sessions


def project() -> str:
    """The project being worked on: $ANNA_PROJECT, or this folder's name."""
    return os.environ.get("ANNA_PROJECT") or ("home" if Path.cwd() == Path.home() else Path.cwd().name)


# Children


def _exchange(
    child: Popen[bytes], stdin: bytes, seconds: float, output_max: int, on_line: Callable[[str], None] | None
) -> tuple[bytes, bytes, int]:
    """Feed a child and read it until it exits. Returns both outputs, and TIMED_OUT or FLOODED if it was."""
    from selectors import EVENT_READ, EVENT_WRITE, PollSelector

    assert child.stdin and child.stdout and child.stderr
    out, err, unsent = bytearray(), bytearray(), memoryview(stdin)
    deadline = time.monotonic() + seconds
    passed_on = 0
    os.set_blocking(child.stdin.fileno(), False)
    pipes = PollSelector()
    pipes.register(child.stdin, EVENT_WRITE)
    pipes.register(child.stdout, EVENT_READ, out)
    pipes.register(child.stderr, EVENT_READ, err)
    while True:
        # The child's exit ends the wait, since a grandchild may hold the pipes open for ever.
        exited = child.poll() is not None
        patience = 0.2 if pipes.get_map() else 0.001
        ready = pipes.select(0 if exited else patience)
        if exited and not ready:
            return bytes(out), bytes(err), 0
        for pipe, _ in ready:
            if pipe.fileobj is child.stdin:
                unsent = _feed(pipe.fd, unsent)
                if not unsent:
                    pipes.unregister(child.stdin)
                    child.stdin.close()
            elif chunk := os.read(pipe.fd, 1 << 16):
                pipe.data.extend(chunk)
            else:
                pipes.unregister(pipe.fileobj)
        while on_line and (end := out.find(b"\n", passed_on)) >= 0:
            on_line(out[passed_on:end].decode(errors="replace"))
            passed_on = end + 1
        if len(out) + len(err) > output_max:
            return bytes(out), bytes(err), FLOODED
        if time.monotonic() > deadline or STOPPING:
            return bytes(out), bytes(err), TIMED_OUT


def _feed(descriptor: int, unsent: memoryview) -> memoryview:
    """Write what the pipe will take, and return the rest. A child need not read its input."""
    try:
        return unsent[os.write(descriptor, unsent) :]
    except BrokenPipeError:
        return unsent[:0]


def _end_group(child: Popen[bytes]) -> None:
    from subprocess import TimeoutExpired

    with child:
        for ending in signal.SIGTERM, signal.SIGKILL:
            with suppress(ProcessLookupError, PermissionError, TimeoutExpired):
                os.killpg(child.pid, ending)
                child.wait(1)


def run(
    command: Sequence[str | Path],
    seconds: float,
    stdin: str = "",
    env: Mapping[str, str] | None = None,
    cwd: Path | None = None,
    output_max: int = 64 << 20,
    on_line: Callable[[str], None] | None = None,
) -> CompletedProcess[str]:
    """Run a child within a time and an output limit, and end its process group. `env` adds to ours.

    It never raises: the status is TIMED_OUT, FLOODED or NOT_RUN, with the reason as stderr's last line.
    `on_line` is given each line of the output as soon as that has come.
    """
    from subprocess import PIPE, CompletedProcess, Popen

    try:
        child = Popen(
            command,
            bufsize=0,
            stdin=PIPE,
            stdout=PIPE,
            stderr=PIPE,
            cwd=cwd,
            env=os.environ | dict(env or {}),
            start_new_session=True,
        )
    except (OSError, ValueError) as error:
        return CompletedProcess(command, NOT_RUN, "", f"cannot run {command[0]}: {error.args[-1]}")
    try:
        out, err, cut_short = _exchange(child, stdin.encode(errors="replace"), seconds, output_max, on_line)
    finally:
        _end_group(child)
    stdout, stderr = (data[:output_max].decode(errors="replace") for data in (out, err))
    if cut_short == FLOODED:
        stderr += f"\nprinted more than {output_max} bytes"
    elif cut_short == TIMED_OUT:
        stderr += f"\ntimed out after {seconds:g} s"
    return CompletedProcess(command, cut_short or child.returncode, stdout, stderr)


def detach(command: Sequence[str | Path], env: Mapping[str, str] | None = None) -> None:
    """Start a job that outlives this process. `env` takes the place of ours."""
    from subprocess import DEVNULL, Popen

    Popen(command, stdin=DEVNULL, stdout=DEVNULL, stderr=DEVNULL, env=env, start_new_session=True)


def ssh(host: str, words: Sequence[str], options: Sequence[str] = ()) -> list[str]:
    """The command that runs these words on the host, and never asks a question. `options` override ours."""
    import shlex

    flags = [word for option in (*options, *_SSH_OPTIONS) for word in ("-o", option)]
    return ["ssh", "-T", *flags, "--", host, shlex.join(words)]


def run_on(host: str, words: Sequence[str], seconds: float, stdin: str = "") -> CompletedProcess[str]:
    """Run a command that only reads, on the host or with no host here. A failed connection is tried twice."""
    if not host:
        return run(words, seconds, stdin)
    deadline = time.monotonic() + seconds
    result = run(ssh(host, words), seconds, stdin)
    left = deadline - time.monotonic() - SECOND_TRY_SECONDS
    if result.returncode != SSH_FAILED or left < SECOND_TRY_SECONDS:
        return result
    time.sleep(SECOND_TRY_SECONDS)
    second = run(ssh(host, words), left, stdin)
    return result if second.returncode == TIMED_OUT else second  # the first says more


def parallel(job: Callable[[Item], Parsed], items: Sequence[Item], most: int = 16) -> list[Parsed]:
    """Do the job for each item, `most` at a time. If we are told to stop, every job's child ends too."""
    if len(items) < 2:  # loading the pool takes half as long as starting Python
        return [job(item) for item in items]
    from concurrent.futures import ThreadPoolExecutor

    pool = ThreadPoolExecutor(most)
    try:
        jobs = [pool.submit(job, item) for item in items]  # not map(), where one failure cancels the rest
        return [started.result() for started in jobs]
    except (SystemExit, KeyboardInterrupt) as stop:
        STOPPING.append(stop)
        raise
    finally:
        pool.shutdown(cancel_futures=bool(STOPPING))


def _make_input(text: str) -> None:
    """Through a pipe, since the disk may be full, and some builds of Python have no memfd_create."""
    reader, writer = os.pipe()
    if not os.fork():
        os.close(reader)
        with suppress(OSError), os.fdopen(writer, "w") as pipe:
            pipe.write(text)
        os._exit(0)
    os.close(writer)
    os.dup2(reader, 0)


def become(
    program: str | Path, words: Sequence[str | Path], env: Mapping[str, str] = os.environ, stdin: str = ""
) -> NoReturn:
    """Turn this process into another program, without the two signals that Python ignores."""
    if stdin:
        _make_input(stdin)
    for number in signal.SIGPIPE, signal.SIGXFSZ:
        signal.signal(number, signal.SIG_DFL)
    os.execvpe(program, tuple(words), env)


def process_start(pid: int | str) -> str:
    """When a live process began, which tells it from a later one with its id. Empty if it has ended."""
    with suppress(OSError):
        fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
        return fields[19].decode() if pid and fields[0] != b"Z" else ""
    return ""


def _ancestors() -> Iterator[tuple[list[str], list[str]]]:
    """The arguments and the first variables of each of our user's processes above this one."""
    pid = os.getppid()
    with suppress(OSError):
        while pid > 1:
            words, variables = (
                os.fsdecode(Path(f"/proc/{pid}/{name}").read_bytes()).split("\0")
                for name in ("cmdline", "environ")
            )
            yield words, variables
            pid = int(Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[1])


def not_the_user() -> str:
    """Who runs this, unless it is the user: at a terminal of their own, or through the direct bot."""
    above = list(_ancestors())
    marks = {name for name, value in os.environ.items() if value}
    inherited = (variable.partition("=") for _, variables in above for variable in variables)
    marks |= {name for name, _, value in inherited if value and name.startswith("ANNA_")}
    if marks & {"ANNA_ROLE", "ANNA_HEADLESS", "ANNA_LAUNCHED_AS", "ANNA_ENTITY", "CLAUDECODE"}:
        return A_MODEL
    callers = [Path("".join(words[2:3])).resolve() for words, _ in above[:2]]  # after python3 -IS
    if callers == [script("anna-act"), script("anna-tg-direct")]:
        return ""
    return "one of Anna's own jobs" if marks & {"ANNA_JOB", "ANNA_SECTION", "ANNA_SENDER"} else ""


def script(name: str) -> Path:
    """Where another of Anna's commands, hooks or internal steps is."""
    for folder in "bin", "hooks":
        if (file := ROOT / folder / name).exists():
            return file
    return LIB / "exec" / name


def sibling(
    name: str, *args: str | Path, seconds: float = 60, stdin: str = "", env: Mapping[str, str] | None = None
) -> CompletedProcess[str]:
    """Run another of Anna's commands."""
    return run([script(name), *args], seconds, stdin, env)


def explain(error: BaseException) -> str:
    """An error in words, without the number that Python puts before the system's own."""
    if not isinstance(error, OSError) or not error.strerror:
        return str(error)
    return f"{error.strerror}: {error.filename}" if error.filename else error.strerror


def reason(result: CompletedProcess[str]) -> str:
    """Why a child failed, in one redacted line."""
    return shorten(result.stderr.strip().rpartition("\n")[2], 300) or f"exit {result.returncode}"


def ask(name: str, *args: str | Path, seconds: float = 60, stdin: str = "") -> str:
    """Return what another of Anna's commands prints, or refuse as it did."""
    result = sibling(name, *args, seconds=seconds, stdin=stdin)
    if result.returncode:
        raise AnnaError(reason(result).removeprefix(f"{name}: "))
    return result.stdout


def ask_json(name: str, *args: str | Path, seconds: float = 60, stdin: str = "") -> Any:
    """ask(), of a command that prints one JSON value."""
    try:
        return json.loads(ask(name, *args, seconds=seconds, stdin=stdin))
    except ValueError:
        raise AnnaError(f"{name} did not answer in JSON") from None


def ask_lines(name: str, *args: str | Path, seconds: float = 60, stdin: str = "") -> list[Json]:
    """ask(), of a command that prints a JSON object a line."""
    lines = ask(name, *args, seconds=seconds, stdin=stdin).split("\n")
    try:
        return [parse_object(line) for line in lines if line]
    except ValueError:
        raise AnnaError(f"{name} did not answer in JSON") from None


def notify(text: str, *flags: str, sender: str = PROGRAM) -> bool:
    """Tell the user through anna-notify. False means that the message could not even be queued."""
    result = sibling("anna-notify", *flags, "--stdin", stdin=text, env={"ANNA_NOTIFY_FROM": sender})
    if result.stderr:
        print(reason(result), file=sys.stderr)
    return result.returncode == 0


# The edges of a script


def warn(message: str) -> None:
    print(f"{PROGRAM}: {shorten(message, 1000)}", file=sys.stderr)


def parser() -> ArgumentParser:
    """An argument parser that refuses in one line. main() answers --help, from the script's docstring."""
    import argparse

    class Parser(argparse.ArgumentParser):
        def __init__(self, **options: Any) -> None:
            def formatter(prog: str) -> argparse.HelpFormatter:  # a fixed width spares the import of shutil
                return argparse.HelpFormatter(prog, width=80)

            super().__init__(add_help=False, allow_abbrev=False, formatter_class=formatter, **options)

        def error(self, message: str) -> NoReturn:
            raise AnnaError(f"{message}; see {PROGRAM} --help", 2)

    return Parser(prog=PROGRAM)


def free_text(words: Sequence[str]) -> str:
    """The TEXT argument, from what parse_known_args() left over, so that it may start with a dash."""
    if words and words[0] == "--":
        words = words[1:]
    elif words and re.fullmatch(r"--[a-z][\w-]*", words[0]):
        raise AnnaError(f"unknown option {words[0]}; put -- before text that looks like one", 2)
    if not (text := " ".join(words)).strip():
        raise AnnaError(f"the text is missing; see {PROGRAM} --help", 2)
    return text


def go_unattended() -> None:
    """Go on, children included, with the last good settings, and tell the user once per fault."""
    outermost = not os.environ.get("ANNA_UNATTENDED")
    os.environ["ANNA_UNATTENDED"] = os.environ["ANNA_JOB"] = "1"
    if CONFIG_ERROR and outermost:
        changed = next(filter(os.path.lexists, (CONFIG_FILE, *CONFIG_FILE.parents)))
        key = f"config-{changed.lstat().st_mtime_ns}"
        settings = "the last good settings" if SETTINGS_KNOWN else "the settings that I can still read"
        notify(f"⚠ {CONFIG_ERROR}. I am going on with {settings}.", "--key", key)


def _crash_file() -> Path:
    """Where this job's crashes are noted. Each verb counts apart, as one may work while another fails."""
    verb = "".join(sys.argv[1:2])
    job = f"{PROGRAM} {verb}" if re.fullmatch(r"[a-z-]{1,20}", verb) else PROGRAM
    return STATE / f"crashes/{job}.json"


def record_crash(error: Exception) -> None:
    """Note when and how this job failed, for anna-self-checks to report."""
    text = shorten(f"{type(error).__name__}: {explain(error)}", 300)
    earlier = read_hint(_crash_file()).get("times")
    times = [*earlier, time.time()] if isinstance(earlier, list) else [time.time()]
    with suppress(OSError):
        write_atomic(_crash_file(), json.dumps({"text": text, "times": times[-_CRASHES_KEPT:]}))


def _wants_help(takes_text: bool) -> bool:
    """-h may follow a verb. After the first word of a text, it is a part of that text."""
    words = sys.argv[1:2] if takes_text else sys.argv[1:3]
    return bool({"-h", "--help"} & set(words)) and words[0] != "--"


def _carry_out(command: Callable[[], int | None], timer: bool) -> int:
    """Run a command's body. While nobody is watching, a crash is recorded, and a clean run clears that."""
    if timer and not os.isatty(0):
        go_unattended()
    if not os.environ.get("ANNA_UNATTENDED"):
        if CONFIG_ERROR and not _config_absence():
            raise AnnaError(CONFIG_ERROR)
        if CONFIG_ERROR:  # the commands that bring a config back must work without one
            warn(f"{CONFIG_ERROR}. I am going on with the last good settings.")
        return command() or 0
    try:
        status = command() or 0
    except (AnnaError, BrokenPipeError):
        raise
    except Exception as error:
        record_crash(error)
        if not isinstance(error, OSError):
            try_stream(f"⚠ crashed: {type(error).__name__}: {explain(error)}")
        raise
    with suppress(OSError):
        _crash_file().unlink()
    return status


def main(
    command: Callable[[], int | None],
    timer: bool = False,
    needs_args: bool = False,
    takes_text: bool = False,
    scrub: Callable[[Eraser], None] | None = None,
    brake: bool = False,
) -> NoReturn:
    """The edge of a command. A `timer` command outlives a bad config, unless it was typed at a terminal.

    A `brake` always does, children included, since the timers that it stops would go on.
    """
    if brake and CONFIG_ERROR and not os.environ.get("ANNA_UNATTENDED"):
        warn(f"{CONFIG_ERROR}. I am going on without that setting.")
        os.environ["ANNA_UNATTENDED"] = "1"
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))  # so that run() can end its child
    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]
    usage, status = (sys.modules["__main__"].__doc__ or "").strip(), 0
    try:
        if _wants_help(takes_text):
            print(usage)
        elif needs_args and not sys.argv[1:]:
            print(usage, file=sys.stderr)
            status = 2
        elif scrub and sys.argv[1:2] == ["--scrub"]:
            _carry_out(lambda: _scrub_store(scrub), timer=False)
        else:
            status = _carry_out(command, timer)
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        status = 141
    except (AnnaError, OSError, UnicodeError) as error:
        warn(explain(error))
        status = getattr(error, "status", 1)
    except KeyboardInterrupt:
        status = 130
    sys.exit(status)


def hook(handle: Callable[[Json], Json | str | None]) -> NoReturn:
    """The edge of a hook, which always exits 0. It prints a returned string as context, an object as is."""
    try:
        if {"-h", "--help"} & set(sys.argv):
            main(lambda: None)
        with suppress(OSError):
            go_unattended()
        payload = json.loads(sys.stdin.buffer.read())
        answer = handle(payload)
        if answer and isinstance(answer, str):
            context = {"hookEventName": payload["hook_event_name"], "additionalContext": answer}
            answer = {"hookSpecificOutput": context}
        if answer:
            print(json.dumps(answer), flush=True)
    except Exception as error:
        with suppress(Exception):
            stream(f"⚠ hook failed: {type(error).__name__}: {explain(error)}", event={"kind": "hook-failed"})
    sys.exit(0)


_use_bundled()
RESTRICTED = _restricted_role()
DEFAULTS = read_toml(LIB / "defaults.toml")
_OWN_SETTINGS, CONFIG_ERROR, SETTINGS_KNOWN = load_settings()
CFG = {table: DEFAULTS.get(table, {}) | _OWN_SETTINGS.get(table, {}) for table in DEFAULTS | _OWN_SETTINGS}
TZ: ZoneInfo  # set when it is first asked for
NAME: str = get("anna.name")
USER: str = get("anna.user")
STATE = path("paths.state")
RECORD = path("paths.record")
gc.freeze()  # what is loaded by now stays to the end, and collecting it would slow each exit by a tenth
