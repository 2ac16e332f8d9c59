"""Playing the engine and the brain for the gate. The calls are only payloads; nothing runs them."""

import json

from support.home import script

ENGINE = "anna:anna-action-gate"
RESTART = "ssh nas sudo systemctl restart smbd"
DESTROY = "ssh nas sudo zfs destroy tank/old"
QUESTION = "Shall I go ahead with it?"
ROLLBACK = "restore it from the backup"
# Loads the script once, and answers --classify for each payload.
CLASSIFY_ALL = """
import json, runpy, sys
classify = runpy.run_path(sys.argv[1])["classify"]
print(json.dumps([classify(payload) for payload in json.load(sys.stdin)]))
"""


def classify(home, *commands):
    """The gate's judgment of each command."""
    payloads = [{"tool_name": "Bash", "tool_input": {"command": command}} for command in commands]
    judged = home.ok("python3", "-c", CLASSIFY_ALL, script("anna-gate-hook"), stdin=json.dumps(payloads))
    return dict(zip(commands, json.loads(judged), strict=True))


def need_of(judgment):
    """pass, host (a go for it), call (a go for that very call), ruin (an approval too) or never."""
    holds = judgment["holds"]
    if any(hold["level"] == "never" for hold in holds):
        return "never"
    if any(hold["destroys"] or hold["tap"] for hold in holds):
        return "ruin"
    if any(hold["level"] == "exact" for hold in holds):
        return "call"
    return "host" if holds else "pass"


def block(verdict="go", target="nas", action=RESTART, destroys="no"):
    fields = {
        "verdict": verdict,
        "target": target,
        "destroys": destroys,
        "action": action,
        "reason": "Sam asked",
        "confirm": QUESTION,
        "rollback": ROLLBACK,
    }
    return "\n".join(["```anna-gate", *map(": ".join, fields.items()), "```"])


def answer(home, text, **payload):
    stop = {"hook_event_name": "SubagentStop", "agent_type": ENGINE, "agent_id": "a1"}
    assert home.hook("anna-gate-verdict", last_assistant_message=text, **stop | payload) is None


def refusal(home, call, **payload):
    """Why the gate refuses a command, or a tool and its input. Empty if it passes."""
    name, arguments = ("Bash", {"command": call}) if isinstance(call, str) else call
    said = home.hook("anna-gate-hook", tool_name=name, tool_input=arguments, **payload)
    assert not [
        entry for entry in home.stream() if "hook failed" in entry["text"] and "hook" in entry["from"]
    ]
    if said is None:
        return ""
    assert said["hookSpecificOutput"]["permissionDecision"] == "deny"
    return said["hookSpecificOutput"]["permissionDecisionReason"]


def write(file, tool="Write"):
    return tool, {"file_path": str(file)}
