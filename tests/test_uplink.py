import json
import random
import stat
import sys

import pytest

from support.home import Home, script
from support.journal import Session, journal, settle, texts
from support.sshd import HOST, Sshd
from support.transcript import as_lines, assistant, user

# Test case 16 of McGrew and Viega, "The Galois/Counter Mode of Operation".
KEY = "feffe9928665731c6d6a8f9467308308" * 2
NONCE = "cafebabefacedbaddecaf888"
HEADER = "feedfacedeadbeeffeedfacedeadbeefabaddad2"
PLAIN = (
    "d9313225f88406e5a55909c5aff5269a86a7a9531534f7da2e4c303d8a318a72"
    "1c3c0c95956809532fcf0e2449a6b525b16aedf5aa0de657ba637b39"
)
CIPHER = (
    "522dc1f099567d07f47f37a32a84427d643a8cdcbfe5c0c97598a2bd2555d1aa"
    "8cb08e48590dbb3da7b08b1056828838c5f61e6393ba7a0abcc9f662"
)
TAG = "76fc6ece0f4e1768cddf8853bb2d551b"


@pytest.fixture
def machine(home, everyday_programs, tmp_path):
    """Anna's own machine. `home` is the other device."""
    machine = Home(tmp_path, everyday_programs)
    yield machine
    machine.close()


@pytest.fixture
def sshd(home, machine):
    server = Sshd(home, machine)
    yield server
    server.stop()
    server.reservation.close()


def queued(home):
    return sorted((home.state / "uplink").glob("*.batch"))


def add(home, text, **changes):
    message = {"id": text, "session": "s1", "ts": "2026-11-05T08:30:00Z", "role": "user", "text": text}
    home.ok("anna-uplink", "add", "claude", stdin=as_lines([message | changes]))
    return queued(home)[-1]


def status(home):
    return json.loads(home.ok("anna-continuity", "status", "--json"))


def test_the_cipher_matches_the_published_vector(home):
    def gcm(*fields):
        probe = (
            "import runpy, sys; gcm = runpy.run_path(sys.argv[1])['gcm'];"
            "print(*(part.hex() for part in gcm(*map(bytes.fromhex, sys.argv[2:]))))"
        )
        return home.ok(sys.executable, "-c", probe, script("anna-uplink"), *fields).split()

    assert gcm(KEY, NONCE, HEADER, PLAIN) == [CIPHER, TAG]
    assert gcm(KEY, NONCE, HEADER, CIPHER, TAG) == [PLAIN, TAG]


def test_what_is_captured_while_sshd_is_down_waits_sealed_and_arrives_once(home, machine, sshd):
    session = Session(home)
    session.write(user("the zanzibar plan"), assistant("Noted."))
    session.stop("Noted.")
    session.write(user("and then?"))
    session.stop("A reply that lags.")
    assert home.files_holding("zanzibar") == [session.file] and not home.files_holding("that lags")
    key = home.secrets / "uplink-key"
    assert stat.S_IMODE(key.stat().st_mode) == 0o600
    waiting = status(home)
    assert waiting["clients"]["claude"]["queued"] == len(queued(home)) == 3
    assert waiting["clients"]["claude"]["oldest"] and not waiting["clients"]["claude"]["acknowledged"]
    assert f"cannot reach Anna on {HOST}" in home.ok("anna-continuity", "status")
    unacknowledged = {file: file.read_bytes() for file in queued(home)}

    sshd.start()
    session.write(assistant("A reply that lags."))
    session.fire("SessionStart")
    assert not queued(home)
    for file, sealed in unacknowledged.items():  # as if the answer had been lost on the way back
        file.write_bytes(sealed)
    session.fire("SessionEnd")
    assert texts(machine) == ["the zanzibar plan", "Noted.", "and then?", "A reply that lags."]
    done = status(home)
    assert (done["clients"]["claude"]["queued"], done["error"]) == (0, "")
    assert done["clients"]["claude"]["acknowledged"]
    assert not machine.files_holding(key.read_text().strip()) and not (home.state / "continuity.db").exists()


def test_a_damaged_batch_is_set_aside_and_reported_and_the_others_arrive(home, machine, sshd):
    chance = random.Random(6)
    first = add(home, "first")
    sealed = first.read_bytes()
    damaged = [b"", sealed[:20], sealed[:-1], sealed + b"\0"]
    for at in 0, 15, chance.randrange(26, len(sealed) - 16), len(sealed) - 1:  # each part of the format
        damaged.append(sealed[:at] + bytes([sealed[at] ^ 1 << chance.randrange(8)]) + sealed[at + 1 :])
    for number, content in enumerate(damaged):
        home.write(first.with_name(f"{1_800_000_000 * 10**9 + number}-codex.batch"), content)
    add(home, "refused", ts="soon")
    add(home, "last")
    sshd.start()
    home.ok("anna-uplink", "drain")
    assert texts(machine) == ["first", "last"] and not queued(home)
    aside = sorted((home.state / "uplink/damaged").iterdir())
    assert len(aside) == len(damaged) + 1 and set(damaged) < {file.read_bytes() for file in aside}
    assert status(home)["damaged"] == [str(file) for file in aside]
    assert sum("is damaged" in entry["text"] for entry in home.stream()) == len(aside)


def test_batches_wait_while_the_key_or_the_far_journal_is_damaged(home, machine, sshd):
    assert add(home, "same").read_bytes() != add(home, "same").read_bytes()
    key = (home.secrets / "uplink-key").read_text()
    home.write(home.secrets / "uplink-key", "oops")
    assert "uplink-key is not 64 hex digits" in home.refused("anna-uplink", "drain")
    home.write(home.secrets / "uplink-key", key.upper().replace("\n", "\r\n"))
    (in_the_way := machine.state / "continuity.db").mkdir(parents=True)
    sshd.start()
    assert "did not take the messages" in home.refused("anna-uplink", "drain")
    in_the_way.rmdir()
    assert home.ok("anna-uplink", "drain") == "sent 2 files of messages\n"
    assert texts(machine) == ["same"]


def test_call_carries_words_status_role_and_entity(home, machine, sshd):
    call = "anna-uplink", "call"
    assert f"cannot reach Anna on {HOST}" in home.refused(*call, "anna-stream", "recent")
    sshd.start()
    words = 'it\'s "$HOME" `date`; \\ é *'
    home.ok(*call, "anna-stream", "add", words, env={"ANNA_ROLE": "bot"})
    assert [(entry["from"], entry["text"]) for entry in machine.stream()] == [("bot", words)]
    assert home.run(*call, "anna-stream", "add").returncode == 2
    assert "not one of Anna's commands" in home.refused(*call, "../tests/run")
    work = {"ANNA_CONFIG": str(home.write(".config/anna/work.toml", home.config_file.read_text()))}
    assert "no entity work" in home.refused(*call, "anna-config", "anna.name", env=work)
    machine.write(".config/anna/work.toml", '[anna]\nname = "Wanda"\n')
    assert "Wanda" in home.ok(*call, "anna-config", "anna.name", env=work)


def test_a_session_deleted_from_the_device_leaves_both_machines(home, machine, sshd):
    add(home, "zanzibar")
    home.hook("anna-stream", "hook", hook_event_name="UserPromptSubmit", prompt="zanzibar", session_id="s1")
    assert "export it there" in home.refused("anna-continuity", "export")
    sshd.start()
    assert "deleted 1 message" in home.ok("anna-continuity", "delete", "s1")
    assert not home.files_holding("zanzibar") and not machine.files_holding("zanzibar")


def test_a_real_claude_works_offline_and_then_wakes_from_annas_machine(home, machine, sshd, model):
    machine.ok("anna-record", "init")
    machine.ok("anna-sessions", "record", "--summary", "We repotted the fig tree")
    assert home.ok("anna-launch", "--", "-p", "on the train") == "ok\n"
    settle(home)
    assert queued(home) and not model.saw("repotted")
    sshd.start()
    home.ok("anna-launch", "--", "-p", "home again")
    settle(home)
    assert model.saw("We repotted the fig tree")
    assert [(each["client"], each["text"]) for each in journal(machine)] == [
        ("claude", text) for text in ("on the train", "ok", "home again", "ok")
    ]
