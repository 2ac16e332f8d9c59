"""anna-setup-phone, and the README's way from an empty home to a watched machine."""

import re
import tomllib

import pytest

from support.checks import disk_at
from support.home import ROOT, Home, wait_for
from support.machine import StandIn
from support.nix import commit_all, copy_project
from support.ntfy import TOPIC, Ntfy
from support.sshd import HOST, Sshd
from support.telegram import TOKEN, Telegram, buttons_of


@pytest.fixture
def botfather(home):
    """A Bot API that knows the token, in a home that does not."""
    with Telegram() as server:
        home.write(
            home.config_file, f'# Mine\r\n[bot]\r\napi_url = "{server.url}"\r\nenabled = false  # not yet\r\n'
        )
        yield server


def set_up_and_pair(home, telegram, *command):
    child = home.start(*command)
    child.stdin.write(f"{TOKEN}\n")
    child.stdin.flush()
    link = next(line for line in child.stdout if line.startswith("Open "))
    telegram.receive(f"/start {re.search(r'start=([^ ]+)', link)[1]}")
    assert "A test message has arrived" in child.stdout.read() and child.wait() == 0


def test_from_a_token_to_a_first_message_with_the_users_comments_kept(home, botfather):
    set_up_and_pair(home, botfather, "anna", "setup-phone")
    assert any(text.startswith("Hello from Anna") for text in botfather.texts)
    config = home.config_file.read_bytes().decode()
    assert config.startswith("# Mine\r\n") and "enabled = true  # not yet\r\n" in config
    assert tomllib.loads(config)["relay"] == {"enabled": True}
    assert home.files_holding(TOKEN) == [home.secrets / "telegram-ops"]


@pytest.mark.parametrize(
    ("typed", "why"), [("123:wrong", "401"), ("hello", "neither a token"), ("", "neither")]
)
def test_a_bad_token_changes_nothing(home, botfather, typed, why):
    before = home.config_file.read_bytes()
    assert why in home.refused("anna-setup-phone", stdin=typed)
    assert home.config_file.read_bytes() == before and not home.secrets.exists()


def test_an_ntfy_address(home):
    with Ntfy(home) as ntfy:
        assert TOPIC not in home.ok("anna-setup-phone", stdin=ntfy.address)
        assert [text[:15] for text in ntfy.texts] == ["Hello from Anna"]


def test_at_a_terminal_the_token_is_not_shown(home, botfather):
    child = home.start("script", "-qec", str(ROOT / "bin/anna-setup-phone"), "/dev/null")
    assert child.stdout.read(5) == "Paste"
    shown, _ = child.communicate("123:not-to-be-seen\n")
    assert "401" in shown and "not-to-be-seen" not in shown


def test_no_model_sets_up_the_phone(home):
    assert "only the user" in home.refused("anna-setup-phone", stdin=TOKEN, env={"CLAUDECODE": "1"})


@pytest.mark.parametrize("way", ["clone", "nix"])
def test_the_readmes_commands_give_a_paired_phone_a_machine_an_alert_and_the_page(
    home, botfather, systemd, everyday_programs, request, way
):
    lines = re.findall(r"^bin/anna .*", (ROOT / "README.md").read_text(), re.M)
    assert len(["git clone", *lines]) <= 6
    source = commit_all(home, copy_project(home.base / "upstream"))
    home.git("clone", f"file://{source}", "anna", cwd=home.path)
    disk_at(home, 41)
    (home.base / "nas").mkdir()
    machine = Home(home.base / "nas", everyday_programs)
    StandIn(machine).serve()
    if way == "nix":
        request.getfixturevalue("nix").flake("run", f"git+file://{source}", args=["start"])
        lines = [f"~/{line}" for line in lines[1:]]
    link = Sshd(home, machine, remote=False)
    link.start()
    try:
        for line in lines:
            command = "sh", "-c", f"cd anna && {line.replace('--ssh nas', f'--ssh {HOST}')}"
            set_up_and_pair(home, botfather, *command) if "setup-phone" in line else home.ok(*command)
    finally:
        link.stop()
    assert f"<h3>{HOST}<" in (home.state / "page.html").read_text()
    message = botfather.showing("A first alert")
    assert message["text"].count("⛔") == 1, "a home without Claude Code has no brain to miss"
    botfather.press(next(label for label in buttons_of(message) if label.startswith("Ack")), message)
    wait_for(lambda: "✓ acknowledged" in message["text"])
