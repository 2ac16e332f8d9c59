"""anna-tg and anna-tg-pair: the bot's prompt, and the bot over channels."""

import json
import time
from pathlib import Path

import pytest

from support.bot import SAM, runs, use_echo
from support.home import script, wait_for
from support.telegram import TOKEN


@pytest.fixture
def channels(home, telegram):
    home.configure(bot={"transport": "channels"})
    home.ok("anna-record", "init")


def test_the_prompt_is_filled_in_and_takes_the_context_as_it_was_written(home):
    home.configure(anna={"user": "Sam", "timezone": "Europe/Berlin"})
    context = home.record / "bot/context"
    home.write(context / "rooms.md", "\ufeffThe attic costs ${user} $5.\r\n")
    home.write(context / "devices/nas.txt", "A NAS.")
    for name in "README.md", "readme.txt", ".rooms.md.swp", "rooms.md~":
        home.write(context / name, "LEFT OUT")
    prompt = home.ok("anna-tg", "ops", "--print-prompt")
    assert all(fact in prompt for fact in ('"Sam"', "Europe/Berlin", str(home.record)))
    assert prompt.endswith(
        "devices/nas.txt\n\nA NAS.\n\n# Context: rooms.md\n\nThe attic costs ${user} $5.\n"
    )
    assert "LEFT OUT" not in prompt

    home.write(".local/share/anna/bot/prompt.md", "Be brief with ${user}.")
    assert home.ok("anna-tg", "--print-prompt").startswith("Be brief with Sam.\n\n# Messages")


@pytest.mark.parametrize(
    ("transport", "relay", "way"),
    [("direct", True, "anna-relay send"), ("channels", True, "RELAY:"), ("direct", False, "--for brain")],
)
def test_the_prompt_names_the_one_way_to_hand_work_over(home, transport, relay, way):
    home.configure(bot={"transport": transport}, relay={"enabled": relay})
    prompt = home.ok("anna-tg", "--print-prompt")
    assert [known for known in ("anna-relay send", "RELAY:", "--for brain") if known in prompt] == [way]


def test_one_session_gets_the_plugin_the_token_and_a_context_that_is_cut(home, channels):
    use_echo(home)
    home.write(home.secrets / "telegram-house", f"\ufeff{TOKEN}\r\n")
    home.write(home.record / "bot/context/large.md", "A long line about the house.\n" * 100_000)
    home.write("hold", "")
    bot = home.start("anna-tg", "house", env={"ANNA_TG_MODEL": "haiku"})
    (run,) = wait_for(lambda: runs(home))
    flags = dict(zip(run["argv"], run["argv"][1:], strict=False))
    assert flags["--channels"] == "plugin:telegram@claude-plugins-official"
    assert flags["--settings"] == str(home.path / ".claude/anna-tg-house-settings.json")
    assert flags["--model"] == "haiku"
    assert Path(flags["--append-system-prompt-file"]).read_text().count("about the house") in range(600, 700)
    assert "the bot is given only 20000" in home.run("anna-doctor", "--wiring").stdout
    assert run["cwd"] == str(home.path / "anna-house")
    assert run["env"]["TELEGRAM_BOT_TOKEN"] == TOKEN
    assert run["env"]["TELEGRAM_STATE_DIR"] == str(home.state / "telegram-house")
    assert run["env"]["ANNA_ROLE"] == run["env"]["ANNA_CLOCK_BY"] == "bot"
    assert TOKEN not in str(run["argv"])
    # The home itself holds the echo's notes.
    assert {file.parent for file in home.files_holding(TOKEN)} == {home.secrets, home.path}

    assert "already running" in home.refused("anna-tg", "house")
    bot.terminate()
    wait_for(lambda: not home.processes())
    assert len(runs(home)) == 1


def test_channels_that_claude_code_calls_unavailable_are_told_and_the_setting_named(
    home, telegram, channels, model
):
    home.use("screen")
    home.ok("screen", "-DmS", "anna-tg-ops", script("anna-tg"), "ops")
    (told,) = telegram.texts
    assert 'bot.transport = "direct"' in told
    # Restarted at once, the plugin would take messages that reach nobody.
    assert "bot.transport" in home.refused("anna-tg")
    assert len(telegram.texts) == 1


def test_refusals_name_their_cause(home, telegram):
    assert "lowercase" in home.refused("anna-tg", "../ops")
    assert "anna-tg-direct" in home.refused("anna-tg")
    home.configure(bot={"transport": "channels"})
    assert "telegram-other" in home.refused("anna-tg", "other")


def test_the_plugins_code_is_approved_at_the_terminal(home, channels):
    def request(minutes):
        return {"senderId": str(SAM), "chatId": str(SAM), "expiresAt": 1000 * (time.time() + 60 * minutes)}

    access = {
        "dmPolicy": "pairing",
        "allowFrom": [],
        "pending": {"a4f91c": request(5), "0ddba1": request(-5)},
    }
    file = home.write(home.state / "telegram-ops/access.json", json.dumps(access))
    assert "has expired" in home.refused("anna-tg-pair", "0ddba1")
    assert "may not" in home.refused("anna-tg-pair", "a4f91c", env={"ANNA_ROLE": "bot"})
    assert home.ok("anna-tg-pair", "A4F91C") == f"paired {SAM}\n"
    del access["pending"]["a4f91c"]
    assert json.loads(file.read_text()) == access | {"allowFrom": [str(SAM)]}
    assert (file.parent / f"approved/{SAM}").read_text() == str(SAM)


def test_a_code_expires_and_a_second_person_does_not_take_over_the_alerts(home, telegram):
    home.configure(bot={"allow_from": [SAM]})
    code = home.ok("anna-tg-pair", at="2026-11-05 08:00").split()[-1]
    assert "no code" in home.refused("anna-tg-pair", "--claim", 7, stdin=code, at="2026-11-05 08:16")
    code = home.ok("anna-tg-pair").split()[-1]
    home.ok("anna-tg-pair", "--claim", 7, stdin=f"/start {code}")
    assert home.ok("anna-tg-pair", "--list") == f"{SAM}\tbot.allow_from\n7\tpaired\n"
    assert (home.state / "telegram-ops.chat").read_text() == f"{SAM}\n"
    assert "bot.allow_from" in home.refused("anna-tg-pair", "--remove", SAM)
