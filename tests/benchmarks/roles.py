"""What the real `claude` sends for each role before the conversation: prompts, tools and skills."""

import json
import time

from benchmarks.tools import furnished_home, show
from support.model import Model, blocks, is_conversation

WORDS = "How is the pool?"


def characters(model):
    """The size of the first request, less the block that has the task, which begins the conversation."""
    request = next(filter(is_conversation, model.requests))
    model.requests.clear()
    parts = [*request["system"], *(block for message in request["messages"] for block in blocks(message))]
    texts = "".join(part["text"] for part in parts if WORDS not in part["text"])
    return f"{len(texts) + len(json.dumps(request.get('tools', []), ensure_ascii=False)):,}"


def measure(options):
    with furnished_home() as home, Model() as model:
        model.connect(home)
        home.configure(anna={"user": "Sam"}, relay={"enabled": True})
        home.ok("anna-install")
        message = {"date": int(time.time()), "chat": 1, "words": WORDS, "data": []}
        home.ok("anna-tg-turn", stdin=json.dumps(message))
        show("characters before the conversation: the bot", characters(model), "18,000")
        home.ok("anna-run", WORDS)
        show("characters before the conversation: a run", characters(model), "24,000")
        home.ok("anna-sessions", "record", "--summary", WORDS)
        home.run("anna-wake", "dream")
        show("characters before the conversation: the dream", characters(model), "8,000")
