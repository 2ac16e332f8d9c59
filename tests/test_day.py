"""anna-day, with the real `claude` in a real screen. A clock set ahead stands for the idle hours."""

import json
import os
import re
import signal
import socket
import threading
from datetime import UTC, datetime, timedelta

import pytest

from support import systemd as user_manager
from support.brain import Brain
from support.home import wait_for
from support.model import text_of, tool

RECORD_SESSION = "mcp__plugin_anna_anna__record_session"
STATUS_LINE = "printf '%s\\n' '──── home ──' '❯ 3 jobs' '────────────'"
OWN_LOOK = {
    "statusLine": {"type": "command", "command": STATUS_LINE, "padding": 0},
    "theme": "light-ansi",
    "editorMode": "vim",
}


def later(**span):
    return datetime.now(UTC) + timedelta(**span)


def status(home):
    return json.loads(home.ok("anna-day", "status"))


def prompts(home):
    return [line["text"] for line in home.stream() if line["text"].startswith(("you: ", "script: "))]


@pytest.mark.slow
@pytest.mark.parametrize("screen", ["screen", "screen5"])
def test_the_brain_lives_a_day(home, model, telegram, screen):
    brain, memory = Brain(home, screen=screen, settings=OWN_LOOK), home.record / "memory/MEMORY.md"
    journal = home.record / f"journal/{datetime.now(UTC):%Y/%m/%Y-%m-%d}.md"

    assert re.fullmatch(r"open: Anna-\d{8} started in screen anna\n", home.ok("anna-day", "open"))
    first = brain.session()
    assert "is already open" in home.ok("anna-day", "open")
    model.script["gutter"] = ["Noted: the gutter leaks."]
    assert brain.say("The gutter leaks") == "Noted: the gutter leaks."
    assert "idle for only 0 min" in home.ok("anna-day", "close")

    assert "\0\0\0\0 home" in brain.shows()

    # A hand-off reaches a prompt that was left in vim's normal mode, and leaves a scheduled task behind.
    home.configure(relay={"enabled": True})
    home.ok("anna-relay", "send", "Water the plants each day")
    model.script["anna-handoffs"] = [tool("CronCreate", cron="7 9 1 1 *", prompt="water the plants"), "Set."]
    brain.press("\033")
    wait_for(lambda: "INSERT" not in brain.shows())
    home.ok("anna-day", "nudge")
    wait_for(lambda: "Set." in brain.replies())
    assert model.saw("Water the plants each day")
    del model.script["anna-handoffs"]
    brain.wait_idle()

    brain.send("/compact")
    wait_for(lambda: "Compacted" in brain.shows())
    assert "The gutter leaks" in next(home.state.glob("drafts/*.md")).read_text()
    brain.wait_idle()

    # A stray exit: the same conversation comes back, past the trust question, under the changed settings.
    home.configure(models={"brain": "claude-changed-model"})
    brain.send("/exit")
    wait_for(lambda: "Exit and stop tasks" in brain.shows())
    brain.press("\r")
    wait_for(lambda: "Resuming in 10 s" in brain.shows())
    brain.press("\r")
    brain.wait_idle()
    assert brain.session()["sessionId"] == first["sessionId"]
    assert brain.session()["pid"] != first["pid"]

    model.script["Wrap up this session"] = [
        tool("CronCreate", cron="7 9 1 1 *", prompt="feed the cat"),
        tool("Read", file_path=str(memory)),
        tool("Write", file_path=str(memory), content="Handoff: call the roofer\n"),
        tool(RECORD_SESSION, summary="Heard of a leak"),
        "Wrapped up.",
    ]
    assert "wrapped up and closed" in home.ok("anna-day", "close", at=later(hours=1))
    assert model.requests[-1]["model"] == "claude-changed-model"
    assert model.saw("just compacted")
    assert prompts(home) == [
        "you: The gutter leaks",
        "script: /anna-handoffs",
        "script: /anna-wrapup overnight",
    ]
    assert "feed the cat" in telegram.texts[-1]
    assert status(home) == {"brain": "stopped", "screen": "anna", "paused": True}
    assert not (home.state / "brain-stop").exists()

    def files(request):
        asked = "\n".join(map(text_of, request["messages"]))
        return list(dict.fromkeys(re.findall(rf"{home.state}/(?:drafts|stream)/\S+?\.(?:md|jsonl)", asked)))

    model.script["Fold these files"] = [
        lambda request: [tool("Read", file_path=file) for file in files(request)],
        tool("Write", file_path=str(journal), content="The gutter leaks.\n"),
        lambda request: "FOLDED: " + " ".join(file.rpartition("/")[2] for file in files(request)),
    ]
    modes = "alive", "collaborative", "deep_work", "reflective"
    model.script["anna-dream"] = ["\n".join(f"## {mode}\nI dreamt of rain." for mode in modes)]
    home.ok("anna-evening", at=later(days=1))
    assert any(
        "Anna: Noted: the gutter leaks." in text for name, _, text, _ in model.results() if name == "Read"
    )
    assert journal.read_text() == "The gutter leaks.\n"
    assert not list(home.state.glob("drafts/*.md"))
    assert f"{journal.stem}.jsonl" in (home.state / "stream/.folded").read_text()

    model.requests.clear()
    brain.open().say("Good morning")
    assert brain.session()["sessionId"] != first["sessionId"]
    assert not status(home)["paused"]
    for words in "Handoff: call the roofer", "What happened: Heard of a leak", "I dreamt of rain.":
        assert model.saw(words)
    assert all("feed the cat" in line["text"] for line in home.stream() if "⚠" in line["text"])


@pytest.mark.slow
def test_a_question_that_nobody_answers_is_backed_out_of_and_told(home, model, telegram):
    brain = Brain(home).open()
    options = [{"label": name, "description": name} for name in ("Red", "Green")]
    question = {"question": "Which cable?", "header": "Cable", "options": options, "multiSelect": False}
    model.script["ASK"] = [tool("AskUserQuestion", questions=[question])]
    brain.send("ASK")
    wait_for(lambda: brain.session()["status"] == "waiting")
    assert "waiting for an answer" in home.ok("anna-day", "close")
    del model.script["ASK"]
    assert "started in screen" in home.ok("anna-day", "open", at=later(days=1))
    assert "Which cable?" in telegram.texts[0]

    # The transcript view hides the prompt, as a new layout would.
    def doctor():
        return [
            one for one in json.loads(home.run("anna-doctor", "--json").stdout) if one["topic"] == "brain"
        ]

    assert [finding["mark"] for finding in doctor()] == ["OK"]
    brain.press("\017")
    wait_for(lambda: "o\xa0" not in brain.shows())
    assert "prompt cannot be read" in doctor()[0]["text"]
    assert "not showing" in home.refused("anna-day", "nudge")
    assert "⛔ anna: the brain's prompt cannot be read" in home.ok("anna-checks", "anna")

    home.configure(relay={"enabled": True})
    home.ok("anna-day", "stop")
    assert "⛔ relay: brain side" not in home.ok("anna-checks", "relay")


def test_the_brain_does_not_open_on_an_old_claude_or_without_its_gate(home, model, telegram):
    Brain(home)
    file = home.path / ".claude/anna-brain-settings.json"
    home.ok("anna-install", "--settings", "brain")
    gate = home.write("gate/anna-gate-hook", "#!/bin/sh\n")
    home.write(file, re.sub(r'[^"]*/hooks/anna-gate-hook', str(gate), file.read_text()))
    assert "chmod +rx" in home.refused("anna-day", "open")
    home.use_as("claude", "claude-old")
    assert "2.1.237 is too old" in home.refused("anna-day", "open")
    assert "claude update" in telegram.texts[-1]
    assert "⛔ programs: Claude Code 2.1.237 is too old" in home.run("anna-doctor").stdout


@pytest.mark.slow
def test_nothing_is_typed_into_a_busy_brain_or_onto_a_draft(home, model, telegram):
    wrap = "Save $HOME ^C \\n \"it\" 'all' #café " + "and more " * 12 + "WRAP"
    home.configure(day={"wrap": wrap})
    brain, release = Brain(home).open(), threading.Event()

    def left_alone(why):
        assert why in home.ok("anna-day", "close", at=later(hours=1))
        assert why in home.refused("anna-day", "nudge")
        assert not status(home)["paused"]

    model.script["SLOW"] = [lambda _: release.wait(120) and "done"]
    brain.send("SLOW")
    wait_for(lambda: brain.session()["status"] == "busy")
    left_alone("it is busy")
    release.set()
    brain.wait_idle()

    brain.type("half a thou")
    left_alone("half-written draft")
    home.write(home.state / "relay/paused", "")
    assert "no new brain today" in home.ok("anna-day", "open", at=later(days=1))
    assert "half-written draft" in telegram.texts[0]
    assert not status(home)["paused"]

    brain.press("\025")
    wait_for(lambda: "o\xa0\n" in brain.shows())
    brain.press("!")  # shell mode, where a typed line would be run
    wait_for(lambda: "!\xa0" in brain.shows())
    left_alone("its prompt is not showing")
    brain.press("\177")

    wait_for(lambda: home.run("anna-day", "nudge").returncode == 0)
    wait_for(lambda: len(brain.replies()) == 2)
    brain.wait_idle()

    def come_back(_):
        brain.send("Wait")
        wait_for(lambda: "\no\xa0Wait" not in brain.shows())
        return "Wrapped up."

    model.script["WRAP"] = [come_back]
    assert "left open" in home.ok("anna-day", "close", at=later(hours=1))
    assert not status(home)["paused"]
    wait_for(lambda: len(brain.replies()) == 4)
    brain.wait_idle()

    # The wrap-up is typed just as it was written. Its turn fails, which is told, and the draft is kept.
    model.script["WRAP"] = [400]
    assert "its wrap-up got no reply" in home.ok("anna-day", "close", at=later(hours=1))
    assert prompts(home) == [
        "you: SLOW",
        "script: /anna-handoffs",
        f"script: {wrap}",
        "you: Wait",
        f"script: {wrap}",
    ]
    assert "got no reply" in telegram.texts[-1]
    assert "you: SLOW" in "".join(file.read_text() for file in home.state.glob("drafts/*.md"))


@pytest.mark.slow
def test_only_the_user_answers_bypass_permissions(home, model, telegram):
    brain = Brain(home, accepted=False)
    home.ok("screen", "-dmS", "anna-tg-ops", "sleep", "600")  # its name starts like the brain's
    home.write(home.state / "relay/paused", "")
    assert "screen -dr anna`" in home.refused("anna-day", "open")
    assert "Bypass Permissions" in telegram.texts[0]
    assert status(home).items() >= {"brain": "stopped", "state": "bypass", "paused": False}.items()
    assert "o No, exit" in brain.shows()

    brain.press("\033[B")
    wait_for(lambda: "o Yes, I accept" in brain.shows())
    brain.press("\r")
    brain.wait_idle()
    brain.open()
    assert "never used" in home.ok("anna-day", "close")
    assert model.requests == []


@pytest.mark.slow
def test_a_brain_without_its_channels_names_the_setting(home, model, telegram):
    home.configure(relay={"enabled": True, "brain_port": free_port()}, bot={"transport": "channels"})
    brain = Brain(home)
    home.ok("screen", "-U", "-dmS", "anna", "sleep", "600", cwd="/")  # the user's own, which gets a window
    brain.open()
    assert 'bot.transport = "direct"' in wait_for(lambda: telegram.texts)[0]
    assert brain.session()["cwd"] == str(home.path)

    # Neither Ctrl-Z nor a kill after /clear loses the conversation that was going on.
    first = brain.session()
    brain.press("\032")
    brain.send("/clear")
    wait_for(lambda: brain.session()["sessionId"] != first["sessionId"])
    brain.say("Hello")
    cleared = brain.session()["sessionId"]
    os.kill(first["pid"], signal.SIGKILL)
    wait_for(lambda: "Resuming in" in brain.shows())
    assert status(home).items() >= {"brain": "stopped", "state": "resuming"}.items()
    brain.press("\r")
    assert wait_for(brain.session)["sessionId"] == cleared

    assert "ended" in home.ok("anna-day", "stop")
    assert not brain.session()
    assert ".anna\t" in home.run("screen", "-ls").stdout


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def test_the_brain_outlives_its_unit_and_comes_back_after_a_reboot(home, model, monkeypatch):
    brain = Brain(home)
    if not os.getuid():  # the manager, too, must be the home's owner
        drop = "chown -R nobody /sys/fs/cgroup\nexec setpriv --reuid nobody --regid 65534 --clear-groups"
        monkeypatch.setattr(user_manager, "BOOT", user_manager.BOOT.replace("exec setpriv", drop))
    with user_manager.Systemd(home) as systemd:
        assert "screen -dr anna" in home.ok("anna", "start")
        systemd.ctl("start", "anna-day-open.service")
        assert (systemd.state("anna-day-open"), systemd.state("anna-brain")) == ("inactive", "active")
        systemd.ctl("stop", "anna-day-boot.service")
        assert brain.say("Still there?") == "ok"

        before = brain.session()["pid"]
        systemd.reboot()
        wait_for(lambda: status(home)["brain"] == "running")
        assert brain.session()["pid"] != before


@pytest.mark.slow
def test_remote_control_that_is_refused_is_a_failure(home, model):
    home.configure(day={"remote_control": True})
    brain = Brain(home)
    assert "needs a Claude subscription" in home.refused("anna-day", "open")
    assert status(home).items() >= {"brain": "running", "paused": False}.items()
    assert "never used" in home.ok("anna-day", "close")
    assert not brain.session()


@pytest.mark.parametrize("verb", ["close", "stop"])
def test_with_no_brain_there_is_nothing_to_end(home, verb):
    # This is what a killed Claude Code leaves, once its process id has gone to another program.
    stale = {"pid": os.getpid(), "procStart": "1", "entrypoint": "cli", "status": "idle", "stage": "ready"}
    home.write(".claude/sessions/1.json", json.dumps(stale))
    home.write(".claude/sessions/2.json", "{torn")
    home.write(home.state / "brain.json", json.dumps(stale))
    assert "no brain is open" in home.ok("anna-day", verb)
    assert status(home) == {"brain": "stopped", "screen": "anna", "paused": False}


def test_a_failed_open_is_told_and_releases_the_relay(home, telegram):
    home.write(home.state / "relay/paused", "")
    assert "claude is not installed" in home.refused("anna-day", "open")
    assert "claude is not installed" in telegram.texts[0]
    assert not status(home)["paused"]
    assert "no brain is open" in home.refused("anna-day", "nudge")


@pytest.mark.parametrize("args", [[], ["shut"], ["open", "now"]])
def test_wrong_usage_exits_2(home, args):
    assert home.run("anna-day", *args).returncode == 2
