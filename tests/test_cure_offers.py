"""Which fix is offered for a fault, with no model, and where the user meets the offer."""

import pytest

from support.checks import finding, write_check
from support.cures import Nas, offers, sudo_rules, watch
from support.telegram import buttons_of

OWN = """
[restart-tunnel]
check = "vpn"
title = "restart the tunnel"
ssh = "nas"
run = ["systemctl", "restart", "wg-quick@wg0"]
"""


@pytest.fixture
def nas(home, telegram):
    return Nas(home)


def own_fixes(home, text):
    home.write(home.config_file.with_name("fixes.toml"), text)


@pytest.mark.slow
def test_an_offer_lasts_while_its_fault_is_open_and_the_morning_message_repeats_it(home, nas, telegram):
    nas.fail("smbd.service")
    watch(home)
    (offer,) = offers(home)
    assert f"Offer {offer['id']}, about “smbd.service on nas has failed”" in home.ok("anna-approve", "list")
    home.ok("anna-digest")
    assert f"(anna approve {offer['id']})" in telegram.texts[-1]
    assert "Fix smbd.service" in buttons_of(telegram.sent[-1])
    home.ok("anna-page")
    assert any(file.suffix == ".html" for file in home.files_holding("I can restart smbd.service"))
    nas.mend("smbd.service")
    watch(home)
    assert offers(home) == []
    assert "smbd: cannot open the lock file" in home.ok(
        "anna-history", "evidence", "nas-units", "smbd.service"
    )


def test_without_buttons_the_message_says_what_to_run(home):
    nas = Nas(home)
    home.configure(notify={"command": ["tee", "-a", str(home.path / "told")]})
    nas.fail("smbd.service")
    watch(home)
    assert (
        f"To restart smbd.service, run: anna approve {offers(home)[0]['id']}"
        in (home.path / "told").read_text()
    )


def test_faults_of_one_incident_share_one_message(home, nas, telegram):
    for unit in "nmbd.service", "smbd.service":
        nas.fail(unit)
    watch(home)
    _, follow_up = telegram.sent
    assert sorted(buttons_of(follow_up)) == ["Ask Anna", "Fix nmbd.service", "Fix smbd.service"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("rules", "is_allowed"),
    [
        (None, False),
        ([("ALL", False), ("/usr/sbin/smartctl", True)], False),
        ([("ALL", True), ("ALL", False)], False),
        ([("ALL", False), ("*/systemctl restart -- smbd.service", True)], True),
        ([("ALL", True)], True),
    ],
)
def test_a_fix_that_sudo_would_refuse_is_shown_with_its_sudoers_line(home, nas, telegram, rules, is_allowed):
    nas.log_in_as("sam")
    if rules:
        nas.write("rules", sudo_rules(*rules))
    nas.fail("smbd.service")
    watch(home)
    command, follow_up = f"{nas.folder}/bin/systemctl restart -- smbd.service", telegram.sent[1]
    if is_allowed:
        assert [offer["call"] for offer in offers(home)] == [f"sudo -n {command}"]
    else:
        assert f"\nsudo {command}\n" in follow_up["text"]
        assert follow_up["text"].endswith(f"\nsam ALL=(root) NOPASSWD: {command}")
        assert list(buttons_of(follow_up)) == ["Ask Anna"] and offers(home) == []


def test_a_name_that_systemctl_would_take_for_many_units_gets_no_offer(home, nas, telegram):
    nas.fail("[a-z]?.service")
    watch(home)
    assert len(telegram.sent) == 1 and offers(home) == []


@pytest.mark.slow
def test_a_muted_fault_gets_nothing_and_a_pause_puts_the_offer_off(home, nas, telegram):
    home.ok("anna-watch", "mute", "nas-units", "2h")
    nas.fail("smbd.service")
    watch(home)
    assert telegram.sent == [] and home.ok("anna-history", "evidence") == ""
    home.ok("anna-pause")
    home.ok("anna-watch", "unmute", "nas-units")
    watch(home)
    assert offers(home) == []
    home.ok("anna-pause", "--resume")
    watch(home)
    assert len(offers(home)) == 1


def test_a_users_check_and_another_machines_report_pick_no_target(home, nas, telegram):
    write_check(
        home,
        "own",
        finding("⛔", "smbd.service has failed", id="unit:smbd.service", host="nas", detail="why"),
    )
    home.ok("anna-alert", "raise", "unit", "smbd.service on nas has failed")
    nas.write("logins")
    watch(home)
    assert offers(home) == [] and all(text.startswith("⛔") for text in telegram.texts)
    assert (nas.folder / "logins").read_text() == "\n"  # that of nas-units
    assert "## What its check added\n  why\n" in home.ok("anna-history", "evidence", "own")


def test_a_users_check_gets_the_fix_that_their_file_names_however_it_was_saved(home, nas):
    own_fixes(home, "\ufeff" + f"[broken]\ntitle = 3\n{OWN}".replace("\n", "\r\n"))
    write_check(home, "vpn", "⛔ the tunnel is down")
    watch(home)
    assert [(offer["hosts"], offer["call"]) for offer in offers(home)] == [
        (["nas"], f"{nas.folder}/bin/systemctl restart wg-quick@wg0")
    ]


def test_each_mistake_in_the_users_file_is_named_by_the_doctor(home):
    mistakes = {
        'check = "vpn"\ntitle = "t"\nrun = "reboot now"': "needs its run in the form []",
        'title = "t"\nrun = ["true"]': "needs the name of a check, or a kind",
        'check = "vpn"\ntitle = "t"\nrun = ["rm", "--", "{name}"]': "only with a kind",
        'kind = "unit"\ntitle = "t"\nrun = ["sh", "-c", "--", "kill {name}"]': "a word of its own",
        'kind = "units"\ntitle = "t"\nrun = ["true"]': "has an unknown kind",
        'kind = "unit"\ntitle = "t"\nrun = ["true"]\nonly_if = "reboot"': "has the unknown key only_if",
        'kind = "unit"\ntitle = "t"\nrun = ["curl", "https://sam:hunter2hunter2@nas/"]': "with a secret",
        'check = "gone"\ntitle = "t"\nrun = ["true"]': "there is no check gone",
    }
    own_fixes(home, "".join(f"[fix{number}]\n{table}\n" for number, table in enumerate(mistakes)))
    lines = home.run("anna-doctor").stdout.splitlines()
    for number, words in enumerate(mistakes.values()):
        assert any(f"the fix fix{number} " in line and words in line for line in lines)
    own_fixes(home, "[unclosed\n")
    assert "none of your own fixes can be offered" in home.run("anna-doctor").stdout


def test_forget_erases_a_text_from_the_evidence_and_withdraws_an_offer_that_it_alters(home, nas):
    nas.fail("blue-heron.service", "the word is blue-heron\n")
    watch(home)
    assert len(offers(home)) == 1
    home.ok("anna-cures", "--scrub", stdin="blue-heron")
    assert [file for file in home.files_holding("blue-heron") if home.state / "cures" in file.parents] == []
    assert offers(home) == []
