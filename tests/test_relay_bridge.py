"""Hand-offs over channels, between two fakechat servers."""

import os
import random
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path

import pytest

from support.fakechat import Session, is_listening
from support.home import wait_for
from support.relay import BOT, names_in, send, start_bridge, status, stream_lines, use_channels

# Adopts orphans as `systemd --user` does, and starts its arguments under a parent that exits at once.
REAPER = """
import ctypes, os, sys, time
libc = ctypes.CDLL(None)
libc.prctl(15, b"systemd")
libc.prctl(36, 1)
if not os.fork():
    os.fork() and os._exit(0)
    os.execvp(sys.argv[1], sys.argv[1:])
time.sleep(600)
"""


@pytest.fixture(autouse=True)
def channels(home):
    use_channels(home)


@pytest.fixture
def brain(home):
    return Session(home, "brain")


@pytest.fixture
def bot(home):
    return Session(home, "bot")


def run_guard(home, name, text):
    """What Claude Code does after each of the bot's fakechat replies."""
    call = {"tool_name": "mcp__plugin_fakechat_fakechat__reply", "tool_input": {"text": text}}
    response = [{"type": "text", "text": f"sent ({name})"}]
    home.hook("anna-bot-guard", env=BOT, hook_event_name="PostToolUse", tool_response=response, **call)


def test_a_hand_off_goes_to_the_brain_and_its_result_comes_back(home, brain, bot):
    start_bridge(home, "brain", "bot")
    bot.reply("Thanks!")
    bot.reply("I will say RELAY: later")
    bot.reply("RELAY: an echo", reply_to="m1")
    name = bot.reply("RELAY: restart smbd")
    assert brain.wait_to_hear("smbd").startswith(f'[relay {name} from the bot] "restart smbd"')
    run_guard(home, name, "RELAY: restart smbd")
    brain.reply("[progress] on it", reply_to=name)
    assert bot.wait_to_hear("on it").startswith(f"[relay {name} progress]")
    assert names_in(home, "brain") == {name}
    brain.reply("RELAY: restarted", reply_to=name)
    assert bot.wait_to_hear("restarted").startswith(f"[relay {name} result]")
    wait_for(lambda: names_in(home, "done") == {name})
    assert home.ok("anna-relay", "status") == (
        '{"brain":"online","bot":"online","paused":false,"new":0,"brain_open":0,"out":0,"done":1,'
        '"oldest_open":null}\n'
    )
    assert ([heard for heard, _ in brain.heard], len(bot.heard)) == ([name], 2)


def test_words_of_the_brain_that_answer_nothing_still_reach_the_bot(home, brain, bot):
    start_bridge(home, "brain", "bot")
    brain.reply("The disk is fine", reply_to="mistyped")
    assert "result]" in bot.wait_to_hear("The disk is fine")


def test_a_side_gets_nothing_until_it_has_settled(home, brain, bot):
    name = send(home, "Early")
    bridge = start_bridge(home, env={"ANNA_RELAY_SETTLE": "600"})
    # An unsettled side is heard, so this shows that the bridge is connected and has taken a step.
    wait_for(lambda: brain.reply("[progress] here", reply_to=name) and stream_lines(home, "here"))
    assert (status(home)["brain"], brain.heard, names_in(home, "new")) == ("offline", [], {name})
    bridge.kill()
    bridge.wait()
    start_bridge(home)
    assert "REPEAT" not in brain.wait_to_hear("Early")


def test_an_item_is_repeated_to_the_next_session_and_its_result_waits_for_the_bot(home, brain):
    bridge = start_bridge(home, "brain")
    name = send(home, "Upgrade the nas")
    brain.wait_to_hear(name)
    brain.end()
    wait_for(lambda: names_in(home, "new") == {name})
    second = Session(home, "brain")
    assert "REPEAT" in second.wait_to_hear(name)
    second.reply("Upgraded", reply_to=name)
    wait_for(lambda: names_in(home, "out") == {name})
    Session(home, "bot").wait_to_hear("Upgraded")
    bridge.kill()
    bridge.wait()
    assert (status(home)["brain"], len(second.heard)) == ("offline", 1)


def test_a_late_result_goes_straight_to_telegram_when_the_bot_is_away(home, telegram, brain):
    name = send(home, "Upgrade the nas", at="2020-11-05 08:00")
    start_bridge(home, "brain")
    brain.wait_to_hear(name)
    brain.reply("Upgraded", reply_to=name)
    wait_for(lambda: names_in(home, "done") == {name})
    assert telegram.texts[-1] == "Upgraded"


def test_while_paused_the_bot_is_told_once_and_the_brain_gets_nothing(home, brain, bot):
    pause = home.write(home.state / "relay/paused", "")
    start_bridge(home, "brain", "bot")
    first = bot.reply("RELAY: one")
    assert "04:15" in bot.wait_to_hear(f"[relay {first} queued]")
    second = bot.reply("RELAY: two")
    bot.wait_to_hear(f"[relay {second} queued]")
    assert (brain.heard, len(bot.heard)) == ([], 2)
    pause.unlink()
    third = send(home, "three")
    brain.wait_to_hear(third)
    assert [name for name, _ in brain.heard] == [first, second, third]


def test_the_breaker_stops_a_loop_but_not_its_results(home, telegram, brain, bot):
    start_bridge(home, "brain", "bot")
    names = [bot.reply(f"RELAY: job {number}") for number in range(7)]
    wait_for(lambda: stream_lines(home, "job 6") and telegram.texts)
    brain.wait_to_hear(names[4])
    brain.reply("Done", reply_to=names[0])
    bot.wait_to_hear("Done")
    assert [name for name, _ in brain.heard] == names[:5]
    assert ["breaker" in text for text in telegram.texts] == [True]


@pytest.mark.parametrize("wrapper", [[], ["sh", "-c", '"$@"; :', "sh"]])
def test_an_orphan_gets_no_hand_off_and_is_cleared(home, bot, wrapper):
    orphan = Session(home, "brain", [sys.executable, "-c", REAPER, *wrapper])
    start_bridge(home, "brain", "bot")
    name = bot.reply("RELAY: restart smbd")
    wait_for(lambda: names_in(home, "new") == {name})
    assert status(home)["brain"] == "offline (orphaned fakechat)"
    assert "ended an orphaned fakechat" in home.ok("anna-relay", "clear-port", "brain")
    assert "REPEAT" not in Session(home, "brain").wait_to_hear(name)
    assert orphan.heard == []


def test_an_orphan_of_init_is_cleared(home):
    orphan = Session(home, "bot", [sys.executable, "-c", "import subprocess as s, sys; s.run(sys.argv[1:])"])
    assert "a live session" in home.refused("anna-relay", "clear-port", "bot")
    orphan.end()
    assert is_listening(orphan.port)
    home.ok("anna-relay", "clear-port", "bot")
    assert not is_listening(orphan.port)
    assert home.ok("anna-relay", "clear-port", "bot") == ""


def test_clear_port_leaves_another_orphaned_listener_alive(home):
    port = home.settings["relay"]["brain_port"]
    code = f"import socket, time; s = socket.create_server(('127.0.0.1', {port})); time.sleep(600)"
    home.start(sys.executable, "-c", REAPER, "python3", home.write("blog/server.ts", code))
    wait_for(lambda: is_listening(port))
    assert "not fakechat" in home.refused("anna-relay", "clear-port", "brain")
    assert is_listening(port)


def test_the_idle_bridge_is_asleep(home, brain, bot):
    bridge = start_bridge(home, "brain", "bot")

    def switches():
        lines = Path(f"/proc/{bridge.pid}/status").read_text().splitlines()
        return next(line for line in lines if line.startswith("voluntary_ctxt_switches"))

    def sleeps_undisturbed():
        before = switches()
        time.sleep(1.1)
        return switches() == before

    wait_for(sleeps_undisturbed)


def kill_with_its_step(bridge):
    """As a power cut would, stop the bridge and whatever it is running at that instant."""
    bridge.send_signal(signal.SIGSTOP)
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if int((process / "stat").read_bytes().rpartition(b")")[2].split()[1]) == bridge.pid:
                os.kill(int(process.name), signal.SIGKILL)
    bridge.kill()
    bridge.communicate()


@pytest.mark.slow
def test_two_hundred_hand_offs_survive_a_bridge_that_keeps_being_killed(home, brain, bot):
    home.env |= {"ANNA_RELAY_BURST": "1000", "ANNA_RELAY_HOURLY": "1000"}
    chance, sent, answered = random.Random(5), {}, []

    def let_the_brain_answer(most):
        for name, _ in brain.heard[len(answered) :][:most]:
            brain.reply(f"result of {sent[name]}.", reply_to=name)
            answered.append(name)

    while len(sent) < 200:
        bridge = start_bridge(home, "brain", "bot")
        for number in range(len(sent), min(len(sent) + chance.randint(12, 28), 200)):
            sent[bot.reply(f"RELAY: job {number}")] = f"job {number}"
        if chance.random() < 0.85:
            wait_for(lambda: list(sent)[-1] in dict(brain.heard))
        let_the_brain_answer(chance.randint(10, 60))
        time.sleep(chance.uniform(0, 0.4))
        kill_with_its_step(bridge)
        # The guard runs after every hand-off, but has work to do only for those that the bridge missed.
        stored = {file.stem for file in (home.state / "relay").glob("*/*.json")}
        for name in sent.keys() - stored:
            run_guard(home, name, f"RELAY: {sent[name]}")

    start_bridge(home)
    wait_for(lambda: let_the_brain_answer(None) or names_in(home, "done") == sent.keys(), 180)
    wait_for(lambda: {name for name, text in bot.heard if f"result of {sent[name]}." in text} == sent.keys())
    assert not names_in(home, "new") | names_in(home, "brain") | names_in(home, "out")
    offered = set()
    for name, text in brain.heard:
        assert name not in offered or "REPEAT" in text
        offered.add(name)
    assert len(brain.heard) > 200
