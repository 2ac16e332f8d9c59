"""A scripted stand-in for the Anthropic Messages API, for the real `claude` to talk to."""

import json
import uuid

from support.server import Server, event_stream

API_KEY = "sk-ant-dummy-key-for-loopback-tests"
ERROR_TYPES = {401: "authentication_error", 429: "rate_limit_error", 529: "overloaded_error"}


def stand_in(home, body):
    """Put a shell script in the place of `claude`, for what the real one cannot be made to do."""
    version = '[ "$1" != --version ] || exec echo "2.1.358 (Claude Code)"'
    home.executable(home.programs / "claude", f"{version}\n{body}")


def tool(name, /, **arguments):
    return {"type": "tool_use", "name": name, "input": arguments}


def bash(command):
    return tool("Bash", command=command)


def blocks(message):
    content = message["content"]
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def text_of(message):
    return "\n".join(block["text"] for block in blocks(message) if block["type"] == "text")


def is_conversation(request):
    """Not a side request, such as for a title. The dream and a question have no tools, but Anna's prompt."""
    system = json.dumps(request.get("system"))
    return bool(request.get("tools")) or "on a scheduled run" in system or "Answer the question" in system


class Model(Server):
    """`script[trigger]` lists the model's turns after the latest user text that holds the trigger.

    A turn is text, a tool() call, a list of those, an HTTP status, or a function that takes the request
    and returns one of them. Past the end of its script, or with none, the model says "ok".
    """

    def __init__(self):
        super().__init__()
        self.script = {}
        self.requests = []
        self.outage = None  # an HTTP status that every request gets
        self.error_text = "stand-in error"

    def connect(self, home):
        home.use("claude")
        home.env |= {
            "ANTHROPIC_API_KEY": API_KEY,
            "ANTHROPIC_BASE_URL": self.url,
            "CLAUDE_CODE_MAX_RETRIES": "0",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        }
        onboarded = {"hasCompletedOnboarding": True, "customApiKeyResponses": {"approved": [API_KEY[-20:]]}}
        home.write(".claude.json", json.dumps(onboarded))

    def saw(self, text):
        """Whether any request held this text."""
        return json.dumps(text)[1:-1] in json.dumps(self.requests)

    def results(self):
        """Each tool call so far, as (name, arguments, result text, whether it failed)."""
        seen = [block for request in self.requests for m in request["messages"] for block in blocks(m)]
        calls = {block["id"]: block for block in seen if block["type"] == "tool_use"}
        results = {block["tool_use_id"]: block for block in seen if block["type"] == "tool_result"}
        return [
            (calls[key]["name"], calls[key]["input"], text_of(result), bool(result.get("is_error")))
            for key, result in results.items()
        ]

    def next_turn(self, request):
        taken = 0
        for message in reversed(request["messages"] if is_conversation(request) else []):
            if message["role"] == "assistant":
                taken += 1
            for trigger, turns in self.script.items():
                if message["role"] == "user" and trigger in text_of(message):
                    turn = turns[taken] if taken < len(turns) else "ok"
                    return turn(request) if callable(turn) else turn
        return "ok"

    def answer(self, path, headers, body):
        if path.partition("?")[0] != "/v1/messages":
            return 404, {}
        request = json.loads(body)
        self.requests.append(request)
        turn = self.outage or self.next_turn(request)
        if isinstance(turn, int):
            error = {"type": ERROR_TYPES.get(turn, "api_error"), "message": self.error_text}
            return turn, {"type": "error", "error": error}
        return 200, event_stream(reply_events(turn if isinstance(turn, list) else [turn], request["model"]))


def reply_events(parts, model):
    message = {"id": f"msg_{uuid.uuid4().hex}", "type": "message", "role": "assistant", "model": model}
    usage = {"input_tokens": 100, "output_tokens": 10}
    yield {"type": "message_start", "message": message | {"content": [], "usage": usage}}
    for index, part in enumerate(parts):
        if isinstance(part, str):
            opening, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": part}
        else:
            opening = part | {"id": f"toolu_{uuid.uuid4().hex}", "input": {}}
            delta = {"type": "input_json_delta", "partial_json": json.dumps(part["input"])}
        yield {"type": "content_block_start", "index": index, "content_block": opening}
        yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    ending = "end_turn" if all(isinstance(part, str) for part in parts) else "tool_use"
    yield {"type": "message_delta", "delta": {"stop_reason": ending}, "usage": usage}
    yield {"type": "message_stop"}
