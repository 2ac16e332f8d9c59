"""A stand-in for the parts of Telegram's Bot API that Anna uses."""

import itertools
import json
import time
from collections import defaultdict
from email import message_from_bytes
from urllib.parse import parse_qsl, urlsplit

from support.server import Server

TOKEN = "7000000001" + ":AA" + "Fk3x" * 8 + "Q"
CHAT = 4242
MESSAGE_MAX = 4096
CALLBACK_MAX = 64


def refusal(status, description, **parameters):
    """A fault in Telegram's own words."""
    answer = {"ok": False, "error_code": status, "description": description}
    return status, answer | ({"parameters": parameters} if parameters else {})


def buttons_of(message):
    """The data of each of a message's buttons, by its label."""
    rows = message.get("reply_markup", {}).get("inline_keyboard", [])
    return {button["text"]: button["callback_data"] for row in rows for button in row}


def parameters_of(form, body, query):
    """A request's parameters. An uploaded file is its name and its bytes."""
    if "json" in form:
        return json.loads(body)
    if "multipart" not in form:
        return dict(parse_qsl(body.decode() or query))
    parameters = {}
    for part in message_from_bytes(f"Content-Type: {form}\r\n\r\n".encode() + body).get_payload():
        name, content = part.get_param("name", header="Content-Disposition"), part.get_payload(decode=True)
        parameters[name] = (part.get_filename(), content) if part.get_filename() else content.decode()
    return parameters


class Telegram(Server):
    """`faults[method]` lists what the next calls meet, and `outage` is what every call meets.

    A fault is an HTTP status, a refusal(), "drop" (hang up), "hang", "lose-ack" (do the work, then hang up),
    or a float (do the work, and answer that many seconds later).
    """

    def __init__(self):
        super().__init__()
        self.calls = []  # (method, parameters) of every request
        self.sent = []  # the parameters of each accepted sendMessage
        self.shown = []  # those messages as the phone now shows them, edits included
        self.allowed_updates = ["message"]
        self.updates = []
        self.files = {}  # file_id: bytes
        self.faults = defaultdict(list)
        self.outage = None
        self.retry_after = 30
        self.ids = itertools.count(100)

    def connect(self, home):
        home.configure(bot={"enabled": True, "api_url": self.url})
        home.write(home.secrets / "telegram-ops", TOKEN + "\n")
        home.write(home.state / "telegram-ops.chat", f"{CHAT}\n")

    @property
    def texts(self):
        return [message["text"] for message in self.sent]

    def receive(self, text=None, sender=CHAT, **fields):
        """Someone writes to the bot."""
        number = next(self.ids)
        person = {"id": sender, "first_name": "Sam", "username": "sam_example"}
        message = {"message_id": number, "date": int(time.time()), "from": person | {"is_bot": False}}
        message |= {"chat": person | {"type": "private"}} | ({"text": text} if text else {}) | fields
        self.updates.append({"update_id": number, "message": message})

    def edit(self, text=None, **fields):
        """Someone changes a message that they sent before."""
        number, person = next(self.ids), {"id": CHAT, "first_name": "Sam"}
        message = {"message_id": 1, "date": 1, "edit_date": int(time.time()), "from": person}
        message |= {"chat": person | {"type": "private"}} | ({"text": text} if text else {}) | fields
        self.updates.append({"update_id": number, "edited_message": message})

    def showing(self, text):
        """The newest of the bot's messages that holds this text."""
        return [message for message in self.shown if text in message["text"]][-1]

    def press(self, label, message=None, sender=CHAT, data=None):
        """Someone presses this button, on the newest message that has one, and the press's id is returned."""
        message = message or [shown for shown in self.shown if label in buttons_of(shown)][-1]
        number = next(self.ids)
        query = {"id": str(number), "from": {"id": sender, "is_bot": False, "first_name": "Sam"}}
        query |= {"chat_instance": "1", "message": dict(message), "data": data or buttons_of(message)[label]}
        self.updates.append({"update_id": number, "callback_query": query})
        return query["id"]

    def answer(self, path, headers, body):
        url = urlsplit(path)
        method = url.path.rpartition("/")[2]
        parameters = parameters_of(headers.get("Content-Type", ""), body, url.query)
        self.calls.append((method, parameters))
        fault = self.outage or (self.faults[method].pop(0) if self.faults[method] else None)
        if f"/bot{TOKEN}/" not in path:
            return self.refusal(401)
        if fault == "hang":
            self.closing.wait(120)
        if fault in ("drop", "hang"):
            return None
        if isinstance(fault, int):
            return self.refusal(fault)
        if isinstance(fault, tuple):
            return fault
        if url.path.startswith("/file/"):
            return 200, self.files[method]
        if "text" in parameters and not 0 < len(parameters["text"].encode("utf-16-le")) <= 2 * MESSAGE_MAX:
            return self.refusal(400)
        if any(len(data.encode()) > CALLBACK_MAX for data in buttons_of(parameters).values()):
            return refusal(400, "Bad Request: BUTTON_DATA_INVALID")
        result = self.perform(method, parameters)
        if isinstance(fault, float):
            self.closing.wait(fault)
        return None if fault == "lose-ack" else (200, {"ok": True, "result": result})

    def refusal(self, status):
        wait = {"retry_after": self.retry_after} if status == 429 else {}
        return refusal(status, f"stand-in error {status}", **wait)

    def perform(self, method, parameters):
        match method:
            case "getMe":
                return {"id": 1, "is_bot": True, "first_name": "Anna", "username": "anna_example_bot"}
            case "sendMessage":
                message = {"message_id": next(self.ids), "date": int(time.time())}
                message |= {"chat": {"id": int(parameters["chat_id"])}, "from": {"id": 1, "is_bot": True}}
                kept = ("text", "reply_markup", "message_thread_id")
                message |= {key: parameters[key] for key in kept if key in parameters}
                self.shown.append(message)
                self.sent.append(parameters)
                return message
            case "editMessageText" | "editMessageReplyMarkup":
                (message,) = (each for each in self.shown if each["message_id"] == parameters["message_id"])
                message["reply_markup"] = parameters.get("reply_markup", {})
                message["text"] = parameters.get("text", message["text"])
                return message
            case "getFile":
                return {"file_id": parameters["file_id"], "file_path": f"photos/{parameters['file_id']}"}
            case "getUpdates":
                self.allowed_updates = parameters.get("allowed_updates", self.allowed_updates)
                return self.poll(int(parameters.get("offset", 0)), float(parameters.get("timeout", 0)))
        return True

    def poll(self, offset, seconds):
        for update in list(self.updates):
            is_unwanted = not update.keys() & set(self.allowed_updates)
            if update["update_id"] < offset or is_unwanted:
                self.updates.remove(update)
        deadline = time.monotonic() + seconds
        while not self.updates and time.monotonic() < deadline and not self.closing.wait(0.02):
            pass
        return self.updates[offset:] if offset < 0 else self.updates[:100]
