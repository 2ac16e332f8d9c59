"""The tap, the fix, its proof and the memory of cures, on a stand-in machine."""

import json
import os
import signal
from datetime import UTC, datetime, timedelta

import pytest

from support.bot import SAM, STRANGER, settle
from support.cures import Nas, come_to_rest, offers, running, watch
from support.home import wait_for
from support.model import stand_in
from support.telegram import buttons_of

FAILS = "echo 'Job for smbd.service failed.' >&2; exit 1"


@pytest.fixture
def nas(home, telegram):
    """With smbd failed, and its fix offered."""
    nas = Nas(home)
    nas.fail("smbd.service")
    watch(home)
    return nas


@pytest.fixture
def tap(home, telegram, nas):
    """Press a button of the offer as it first arrived, and return the message as the phone then shows it."""
    home.configure(bot={"allow_from": [SAM]})
    home.start("anna-tg-direct")
    wait_for(lambda: any(method == "getUpdates" for method, _ in telegram.calls))
    message = dict(telegram.shown[1])

    def tap(label, **options):
        telegram.press(label, message, **options)
        settle(home, telegram)
        return telegram.shown[1]

    return tap


def changes(home):
    return [json.loads(line) for line in home.ok("anna-changes", "--json").splitlines()]


@pytest.mark.slow
def test_one_tap_cures_it_and_next_time_the_same_fix_needs_no_model(home, nas, telegram, tap):
    assert buttons_of(tap("Fix")) == {}
    wait_for(nas.ran)
    home.ok("anna-watch")  # a round during the proof sends no all-clear of its own
    come_to_rest(home)
    assert "smbd.service" not in home.ok("anna-status")
    watch(home)
    assert nas.ran() == ["[restart][--][smbd.service]"]
    assert len(telegram.texts) == 3 and telegram.texts[2].startswith(
        "✅ Cured: smbd.service on nas has failed\n"
    )
    assert [(one["hosts"], one["by"], one["outcome"]) for one in changes(home)] == [
        (["nas"], "approved", "worked")
    ]
    assert "restart smbd.service" in home.ok("anna-recall", "what fixed Samba last time?")

    attempts = home.state / "cures/attempts.jsonl"
    assert "systemctl" not in attempts.read_text()
    attempts.write_text(attempts.read_text() * 3)
    stand_in(home, "touch ~/asked")
    home.now = datetime.now(UTC) + timedelta(hours=7)  # or else the watch would take it for flapping
    nas.fail("smbd.service")
    watch(home)
    assert not (home.path / "asked").exists()
    assert (
        "That cured it on" in telegram.texts[4]
        and "3 times in 30 days, so it is no real cure" in telegram.texts[4]
    )

    nas.write("on-restart/smbd.service", FAILS)
    home.run("anna-approve", offers(home)[0]["id"])
    nas.mend("smbd.service")
    watch(home)
    nas.fail("smbd.service")
    watch(home)
    assert (home.path / "asked").exists()  # the known cure has failed, so the cause is another


@pytest.mark.slow
def test_it_is_cured_only_if_both_looks_find_it_well_with_no_restart_between(home, telegram):
    hostile = "--now;$(id>owned)`id`'\"\\x2d.service"
    nas = Nas(home)
    for unit in hostile, "same.service", "flaps.service":
        nas.fail(unit)
    nas.write("on-restart/same.service")
    nas.write("flaps/flaps.service")
    watch(home)
    fixes = {offer["call"][-12:]: home.start("anna-approve", offer["id"]) for offer in offers(home)}
    said = {name: (fix.communicate(timeout=180)[0], fix.returncode) for name, fix in fixes.items()}
    text, status = said.pop("same.service")
    assert "⛔ The fix did not help" in text and "the check still says: same.service" in text and status == 1
    text, status = said.pop("laps.service")
    assert "⛔ The fix did not help" in text and "it had restarted again" in text and status == 1
    ((text, status),) = said.values()
    assert "✅ Cured" in text and status == 0
    assert f"[restart][--][{hostile}]" in nas.ran() and len(nas.ran()) == 3
    assert not (nas.folder / "owned").exists()


def test_a_fix_that_fails_is_reported_and_a_second_tap_runs_nothing(home, nas, telegram, tap):
    nas.write("on-restart/smbd.service", FAILS)
    offer = offers(home)[0]["id"]
    tap("Fix")
    come_to_rest(home)
    assert telegram.texts[2].startswith("⛔ The fix did not help: smbd.service on nas has failed\n")
    assert telegram.texts[2].endswith("it failed: Job for smbd.service failed.")
    assert [change["outcome"] for change in changes(home)] == ["failed"]
    assert "has been used already" in tap("Fix")["text"]
    assert "has been used already" in home.refused("anna-approve", offer)
    watch(home)
    assert len(nas.ran()) == 1 and len(telegram.texts) == 3 and offers(home) == []


def test_a_strangers_tap_not_now_and_a_tap_during_a_pause_run_nothing_and_leave_the_offer(home, nas, tap):
    tap("Fix", sender=STRANGER)
    assert "Fix" in buttons_of(tap("Not now"))
    home.ok("anna-pause")
    shown = tap("Fix")
    assert "I am paused" in shown["text"] and "Fix" in buttons_of(shown)
    come_to_rest(home)
    assert nas.ran() == [] and len(offers(home)) == 1


@pytest.mark.slow
def test_an_old_button_runs_nothing_once_its_fault_has_ended_even_if_it_is_back(home, nas, tap):
    nas.mend("smbd.service")
    watch(home)
    nas.fail("smbd.service")
    watch(home)
    assert "that fault is over" in tap("Fix")["text"]
    come_to_rest(home)
    assert nas.ran() == []


@pytest.mark.slow
def test_she_looks_first_and_runs_nothing_unless_she_sees_the_fault(home, nas):
    offer = offers(home)[0]["id"]
    nas.write("off")
    assert "I must look before I run a fix, and could not" in home.run("anna-approve", offer).stdout
    (nas.folder / "off").unlink()
    nas.mend("smbd.service")
    assert "I looked first, and that fault is over" in home.ok("anna-approve", offer)
    assert nas.ran() == [] and changes(home) == []


def test_no_role_job_or_model_can_take_an_offer(home, nas):
    offer = offers(home)[0]["id"]
    for marks in {"ANNA_ROLE": "bot"}, {"ANNA_HEADLESS": "1"}, {"CLAUDECODE": "1"}, {"ANNA_JOB": "1"}:
        for command in ["anna-approve", offer], ["anna-fix", offer], ["anna-fix", "--ask", offer]:
            assert "only the user answers" in home.refused(*command, env=marks)
    assert "another offer" in home.ok("anna-approve", offer, "--ref", "0" * 16, "--json")
    assert nas.ran() == [] and len(offers(home)) == 1


@pytest.mark.slow
def test_a_broken_connection_is_not_tried_again(home, nas):
    nas.write("on-restart/smbd.service", "exit 255")
    assert "⚠ The fix's outcome is unknown" in home.run("anna-approve", offers(home)[0]["id"]).stdout
    assert len(nas.ran()) == 1


@pytest.mark.slow
@pytest.mark.parametrize("step", ["the first look", "the fix", "the proof"])
def test_after_a_kill_the_outcome_is_said_to_be_unknown_and_nothing_runs_again(home, nas, telegram, step):
    offer, logins = offers(home)[0]["id"], nas.folder / "logins"
    if step == "the first look":
        nas.program("journalctl", "while [ -e hold ]; do sleep 0.1; done")
    elif step == "the fix":
        nas.write("on-restart/smbd.service", "while [ -e hold ]; do sleep 0.1; done")
    nas.write("hold")
    nas.write("logins")
    home.start("anna-approve", offer)
    wait_for(lambda: logins.read_text().count("\n") >= 1 if step == "the first look" else nas.ran())
    if step == "the proof":
        wait_for(lambda: logins.read_text().count("\n") >= 4)
    for pid in running(home, "anna-fix"):
        os.kill(pid, signal.SIGKILL)
    (nas.folder / "hold").unlink()
    wait_for(lambda: not home.processes())
    watch(home)
    watch(home)
    assert sum(text.startswith("⚠ The fix's outcome is unknown") for text in telegram.texts) == 1
    home.refused("anna-approve", offer)
    assert len(nas.ran()) == (0 if step == "the first look" else 1)


@pytest.mark.slow
def test_a_diagnosis_that_was_killed_is_finished_without_a_second_request(home, telegram):
    nas = Nas(home)
    stand_in(home, "echo >>~/asked; while [ ! -e ~/go ]; do sleep 0.1; done")
    nas.fail("smbd.service")
    home.ok("anna-watch")
    wait_for((home.path / "asked").exists)
    assert len(telegram.texts) == 1  # the alert has not waited
    for pid in running(home, "anna-diagnose"):
        os.kill(pid, signal.SIGKILL)
    home.write("go", "")
    wait_for(lambda: not home.processes())
    watch(home)
    assert len(offers(home)) == 1 and len(telegram.texts) == 2
    assert (home.path / "asked").read_text() == "\n"


@pytest.mark.slow
def test_ask_anna_hands_it_to_the_brain_and_tells_the_gate_until_that_is_answered(home, nas, tap):
    home.configure(relay={"enabled": True})
    offer = offers(home)[0]["id"]
    assert "Fix" in buttons_of(tap("Ask Anna"))
    assert "asked already" in tap("Ask Anna")["text"]
    _, hand_off, _, text = home.ok("anna-relay", "list").split("\t")
    assert f"anna-history evidence {offer}" in text
    assert "cannot open the lock file" in home.ok("anna-history", "evidence", offer)
    watch(home)
    assert (home.state / "cures/asked" / offer).exists()
    home.ok("anna-relay", "answer", hand_off, "The lock file's folder is missing.")
    watch(home)
    assert not (home.state / "cures/asked" / offer).exists()
