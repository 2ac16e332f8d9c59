"""A mistake in anna.toml stops no timer, so it must not stop the commands that stop them."""

import pytest

from support.gate import RESTART, answer, block, refusal

MISTAKES = ["[watch]\nevery_mni = 5", "[watch\n", '[anna]\ntimezone = "Mars"', "[realy]\nenabled = true"]


@pytest.mark.parametrize("mistake", MISTAKES)
def test_pause_holds_every_change_and_names_the_mistake(home, mistake):
    answer(home, block())
    home.write(home.config_file, mistake)
    paused = home.run("anna", "pause", "2h")
    assert (paused.returncode, paused.stdout[:12]) == (0, "paused until")
    assert "anna.toml" in paused.stderr
    assert "paused" in refusal(home, RESTART)
    assert home.ok("anna", "resume") == "resumed\n"


def test_stop_and_uninstall_turn_the_timers_off(home, systemd):
    home.ok("anna-install")
    home.ok("anna-units", "on")
    home.write(home.config_file, MISTAKES[0])
    assert "every_mni" in home.refused("anna", "start")
    home.ok("anna", "stop")
    assert systemd.state("anna-clock.timer") == "inactive"
    home.ok("anna", "uninstall")
    assert not list(home.path.glob("bin/*"))
