"""anna-install and anna-units: the files, whose they are, and the units under a real user manager."""

import json
import re
import shlex
import tomllib
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest

from support.home import ROOT, need, wait_for
from support.model import stand_in
from support.nix import LOGIN, copy_project

UNITS = ".config/systemd/user"
ALWAYS = ["anna-clock.timer", "anna-digest.timer", "anna-morning.timer", "anna-watch.timer"]


def snapshot(home):
    files = (file for file in home.path.rglob("*") if ".cache" not in file.parts and not file.is_dir())
    return {file: file.lstat().st_mtime_ns for file in files}


def role_settings(home, role, **options):
    return json.loads(
        (home.path / home.ok("anna-install", "--settings", role, **options).strip()).read_text()
    )


def turn_on(home, root=ROOT):
    home.ok(root / "bin/anna-install")
    return home.ok(root / "bin/anna-units", "on")


def with_programs(home, *programs):
    for program in programs:
        home.executable(home.programs / program, "exit 1")


def test_a_first_install_writes_the_login_and_the_zone_and_uses_them(home):
    assert "Wrote ~/.config/anna/anna.toml" in home.ok("anna-install", env={"TZ": ":Asia/Tokyo"})
    assert tomllib.loads(home.config_file.read_text()) == {"anna": {"user": LOGIN, "timezone": "Asia/Tokyo"}}
    assert "OnCalendar=*-*-* 04:00 Asia/Tokyo\n" in (home.path / UNITS / "anna-morning.timer").read_text()
    assert "CLAUDE.md" in home.git("ls-files")
    assert home.secrets.stat().st_mode & 0o777 == 0o700
    assert home.ok(home.path / "bin/anna-config", "anna.user") == f"{LOGIN}\n"
    assert home.ok("anna-install", "--check") == ""


def test_uninstalling_says_what_it_leaves(home):
    home.configure(watch={"ping_url": "http://127.0.0.1:9/ping"})
    home.ok("anna-install")
    left = home.ok("anna-install", "--uninstall").partition("All that is left:")[2]
    for words in "~/anna-record: ", "~/.local/state/anna: ", "secrets: ", "~/.cache/anna: ", "dead-man":
        assert words in left


def test_a_record_that_is_gone_is_not_begun_again(home):
    home.ok("anna-install")
    home.record.rename(home.base / "unmounted")
    home.record.mkdir()
    assert "⛔ the record is gone" in home.ok("anna-install")
    assert not list(home.record.iterdir())


@pytest.mark.parametrize("damage", ["", '{"files": {"~/bin/an', "[]", '{"files": 3}'])
def test_a_damaged_manifest_is_set_aside_and_the_files_are_known_again(home, damage):
    home.ok("anna-install")
    home.write(home.config_file.with_name("installed.json"), damage)
    assert "Left your own" not in home.ok("anna-install")
    assert any("installed.json was damaged" in entry["text"] for entry in home.stream())
    assert home.ok("anna-install", "--check") == ""


def firings(home, timer, since, count):
    """When systemd would start a timer, in UTC."""
    calendars = re.findall(r"^OnCalendar=(.*)", (home.path / UNITS / timer).read_text(), re.M)
    analyze = [need("systemd-analyze"), "calendar", f"--base-time={since} UTC", f"--iterations={count}"]
    said = home.ok(*analyze, *calendars, env={"TZ": "UTC"})
    moments = re.findall(r"(?:Next elapse|Iter\w*\.? #\d+): \w+ (\S+ \S+) UTC", said)
    return sorted(datetime.fromisoformat(f"{moment}Z") for moment in moments)[:count]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("zone", "daily"),
    [
        ("Europe/London", "01:00"),
        ("Europe/Athens", "03:00"),
        ("America/New_York", "02:30"),
        ("America/Santiago", "00:30"),
        ("Africa/Cairo", "00:30"),
        ("Africa/Casablanca", "02:00"),
        ("Australia/Lord_Howe", "02:15"),
        ("Asia/Tokyo", "02:30"),
    ],
)
def test_a_daily_timer_fires_once_on_every_day_of_the_year(home, zone, daily):
    home.configure(anna={"timezone": zone}, runs={"morning": daily})
    home.ok("anna-install")
    since = datetime.now(UTC) + timedelta(days=1)
    moments = firings(home, "anna-morning.timer", f"{since:%F %T}", 800)
    days = [moment.astimezone(ZoneInfo(zone)).date() for moment in moments]
    assert days == [days[0] + timedelta(number) for number in range(800)]


def test_the_clock_ticks_every_minute_while_the_clocks_go_back(home):
    home.configure(anna={"timezone": "Europe/Berlin"})
    home.ok("anna-install")
    moments = firings(home, "anna-clock.timer", "2027-10-30 23:30", 180)
    assert moments[-1] - moments[0] == timedelta(minutes=179)


def test_a_zone_that_is_only_a_rule_is_passed_over(home):
    home.ok("anna-install", env={"TZ": "CET-1CEST,M3.5.0,M10.5.0/3"})
    assert "M3" not in home.ok("anna-config", "anna.timezone")


def test_a_second_install_changes_nothing(home):
    home.ok("anna-install")
    (home.record / "checks/README.md").unlink()
    before = snapshot(home)
    assert home.ok("anna-install") == "Everything was already installed.\n"
    assert snapshot(home) == before


def test_the_users_files_outlive_install_and_uninstall(home):
    names = [
        "bin/anna",
        ".claude/settings.json",
        ".claude/anna-brain-settings.json",
        f"{UNITS}/anna-watch.timer",
    ]
    own = [home.write(name, "mine") for name in names]
    said = home.ok("anna-install")
    assert said.count("Left your own") == 3
    own.append(home.write(f"{UNITS}/anna-clock.service", "mine"))
    home.configure(runs={"morning": "06:00"})
    home.ok("anna-install")
    assert "changed by hand: ~/bin/anna\n" in home.run("anna-install", "--check").stdout
    assert "Kept ~/.config/systemd/user/anna-clock.service" in home.ok("anna-install", "--uninstall")
    assert [file.read_text() for file in own] == ["mine"] * 5
    left = {file for file in snapshot(home) if not {home.record, home.state} & set(file.parents)}
    assert left == {*own, home.config_file}
    assert not (home.path / ".local/share/anna/root").exists()
    assert (home.record / "CLAUDE.md").exists()


def test_check_names_what_a_change_left_behind_whatever_the_callers_path(home):
    home.configure(relay={"enabled": True})
    home.ok("anna-install")
    assert home.ok("anna-install", "--check", env={"PATH": f"/elsewhere:{home.env['PATH']}"}) == ""
    (home.path / "bin/anna-clock").unlink()
    home.configure(relay={"enabled": False}, runs={"morning": "06:00"})
    result = home.run("anna-install", "--check")
    assert (result.returncode, result.stdout.splitlines()) == (
        1,
        [
            f"no longer wanted: ~/{UNITS}/anna-relay.service",
            "missing: ~/bin/anna-clock",
            f"stale: ~/{UNITS}/anna-morning.timer",
        ],
    )
    home.ok("anna-install")
    assert home.ok("anna-install", "--check") == ""


def test_an_install_that_was_cut_off_is_finished_by_the_next(home):
    home.ok("anna-install")
    home.config_file.with_name("installed.json").unlink()
    assert "Left your own" not in home.ok("anna-install")
    home.ok("anna-install", "--uninstall")
    assert not list(home.path.glob("bin/*"))


def test_moving_the_clone_or_the_bin_folder_moves_the_links(home):
    home.ok("anna-install")
    home.configure(paths={"bin": "~/.local/bin"})
    clone = copy_project(home.base / "moved")
    home.ok(clone / "bin/anna-install")
    assert not list(home.path.glob("bin/*"))
    assert (home.path / ".local/bin/anna").readlink() == clone / "bin/anna"
    assert str(ROOT) not in (home.path / ".claude/anna-brain-settings.json").read_text()


@pytest.mark.parametrize(
    ("tables", "programs", "more"),
    [
        ({}, [], []),
        ({"backup": {"repository": "/b"}}, ["claude"], ["anna-evening.timer", "anna-backup.timer"]),
        (
            {"bot": {"enabled": True}, "relay": {"enabled": True}},
            [],
            ["anna-tg-direct.service", "anna-relay.service"],
        ),
        ({"bot": {"enabled": True, "transport": "channels"}}, [], []),
        (
            {"bot": {"enabled": True, "transport": "channels", "instance": "den"}},
            ["claude", "screen", "bun"],
            ["anna-evening.timer", "anna-day-close.timer", "anna-day-open.timer", "anna-tg@den.service"],
        ),
    ],
)
def test_the_units_follow_the_settings_and_the_programs(home, tables, programs, more):
    home.configure(**tables)
    with_programs(home, *programs)
    home.ok("anna-install")
    assert sorted(home.ok("anna-units", "list").split()) == sorted(ALWAYS + more)
    verify = ["--user", "verify", "--recursive-errors=no", *(home.path / UNITS).iterdir()]
    home.ok(need("systemd-analyze"), *verify, env={"XDG_RUNTIME_DIR": str(home.base / "tmp")})


def test_every_unit_is_documented():
    for name in tomllib.loads((ROOT / "lib/units.toml").read_text()):
        assert f"`{name.replace('${bot.instance}', 'INSTANCE')}." in (ROOT / "docs/timers.md").read_text()


# Claude Code's settings


def test_settings_follow_the_config_and_overlays_add_to_lists(home):
    direct = role_settings(home, "bot")
    home.configure(bot={"transport": "channels"}, relay={"enabled": True}, paths={"record": "~/notes [old]"})
    both = role_settings(home, "bot", env={"ANNA_BOT_INSTANCE": "den"})
    assert "enabledPlugins" not in direct and list(both["enabledPlugins"].values()) == [True, True]
    assert {"Bash(anna-checks *)", "mcp__plugin_fakechat_fakechat__reply"} <= set(
        both["permissions"]["allow"]
    )
    assert f"Read(/{home.path}/notes \\[old\\]/**)" in both["permissions"]["allow"]
    assert "telegram-den/inbox" in json.dumps(both) and "${" not in json.dumps(both)
    assert "lowercase" in home.refused("anna-install", "--settings", "bot", env={"ANNA_BOT_INSTANCE": "../x"})


def test_a_rule_names_a_linked_folder_both_ways(home):
    plain = role_settings(home, "bot")
    home.record.symlink_to(real := home.base / "disk")
    linked = role_settings(home, "bot")
    assert set(linked["permissions"]["allow"]) - set(plain["permissions"]["allow"]) == {f"Read(/{real}/**)"}
    assert {f"Read(/{real}/.git/**)", f"Read(/{home.record}/.git/**)"} <= set(linked["permissions"]["deny"])
    assert linked["hooks"] == plain["hooks"]


def test_an_edited_settings_file_stands_until_it_is_out_of_date(home):
    edited = role_settings(home, "headless") | {"autoMemoryEnabled": True}
    file = home.write(".claude/anna-headless-settings.json", json.dumps(edited))
    assert role_settings(home, "headless") == edited
    home.configure(paths={"secrets": "~/vault"})
    assert f"{file} was changed by hand" in home.refused("anna-install", "--settings", "headless")
    assert json.loads(file.read_text()) == edited
    file.unlink()
    assert "vault" in json.dumps(role_settings(home, "headless"))


def test_roles_that_start_together_keep_their_files_up_to_date(home):
    roles = ["brain", "session", "headless", "bot"]
    for record in "first", "second":
        home.configure(paths={"record": f"~/{record}"})
        with ThreadPoolExecutor() as pool:
            assert all(
                record in json.dumps(s) for s in pool.map(lambda role: role_settings(home, role), roles)
            )


def test_the_printed_hooks_run_from_a_folder_with_an_awkward_name(home):
    clone = copy_project(home.base / 'Sam\'s $HOME 100% "anna"')
    hooks = json.loads(home.ok(clone / "bin/anna-install", "--print-hooks"))["hooks"]
    assert list(hooks) == ["UserPromptSubmit", "Stop"]
    command = hooks["UserPromptSubmit"][0]["hooks"][0]["command"]
    assert shlex.split(command) == [str(clone / "bin/anna-stream"), "hook"]
    home.hook("sh", "-c", command, hook_event_name="UserPromptSubmit", prompt="hello")
    assert home.stream()[-1]["text"] == "you: hello"
    assert not (home.path / ".claude").exists()


# Under systemd


def test_the_installed_timer_delivers_a_ping_and_starts_a_run(home, telegram, model, systemd):
    clone = copy_project(home.base / 'Sam\'s $HOME 100% "anna"')
    home.configure(anna={"timezone": "Pacific/Auckland"}, paths={"bin": '~/my 50%h "bin" $x'})
    model.script["COUNT THE DISKS"] = ["There are four disks."]
    earlier = datetime.now(UTC) - timedelta(minutes=20)
    home.ok("anna-clock", "add", "+10min", "--ping", "Water the plants", at=earlier)
    home.ok("anna-clock", "add", "+10min", "--run", "COUNT THE DISKS", at=earlier)
    systemd.make_overdue("anna-clock.timer")
    turn_on(home, clone)
    wait_for(lambda: any("Water the plants" in text for text in telegram.texts))
    (report,) = wait_for(lambda: list(home.record.glob("journal/handoffs/*-clock-*.md")))
    assert "There are four disks." in report.read_text()


def test_units_come_and_go_with_the_config_and_stay_as_left_across_a_reboot(home, systemd):
    def active():
        listed = systemd.ctl(
            "list-units", "--plain", "--no-legend", "--state=active", "anna-*.timer", "anna-relay.*"
        )
        return sorted(line.split()[0] for line in listed.splitlines())

    def daemon():
        return systemd.show("anna-relay", "InvocationID")

    home.configure(relay={"enabled": True})
    said = turn_on(home)
    assert "off, because claude is not installed: anna-evening" in said
    assert ("enable-linger" in said) != Path("/var/lib/systemd/linger", LOGIN).exists()
    first = daemon()
    turn_on(home)
    assert daemon() == first
    home.configure(runs={"morning": "06:07"}, anna={"timezone": "Asia/Kathmandu"})
    turn_on(home)
    assert daemon() != first
    assert "00:22:00 UTC" in home.ok(
        "systemctl", "--user", "list-timers", "anna-morning.timer", env={"TZ": "UTC"}
    )

    systemd.reboot()
    wait_for(lambda: active() == sorted([*ALWAYS, "anna-relay.service"]))
    home.configure(relay={"enabled": False})
    turn_on(home)
    assert active() == ALWAYS
    home.ok("anna-units", "off")
    assert active() == []
    systemd.reboot()
    wait_for(lambda: systemd.state("default.target") == "active")
    assert active() == []
    turn_on(home)
    home.ok("anna-install", "--uninstall")
    assert active() == []
    assert not list((home.path / UNITS).rglob("anna-*"))


def test_off_ends_a_running_item_and_leaves_the_users_units_alone(home, systemd):
    assert "anna start" in home.refused("anna-units", "on")
    turn_on(home)
    for name in "anna-clock-run-a3f2", "anna-garden":
        home.ok("systemd-run", "--user", f"--unit={name}", "sleep", "600")
    assert "only `off` takes names" in home.refused("anna-units", "off", "*")
    home.ok("anna-units", "off", "anna-watch.timer")
    assert [systemd.state(timer) for timer in ALWAYS] == ["active", "active", "active", "inactive"]
    home.ok("anna-units", "off")
    assert (systemd.state("anna-clock-run-a3f2"), systemd.state("anna-garden")) == ("inactive", "active")


def test_the_channels_bot_lives_in_screen_and_is_not_restarted(home, telegram, systemd):
    home.use("screen")
    stand_in(home, 'echo "$ANNA_ROLE" >> ~/started; exec sleep 600')
    with_programs(home, "bun")
    home.configure(bot={"transport": "channels"})
    turn_on(home)
    wait_for((home.path / "started").exists)
    assert ".anna-tg-ops" in home.run("screen", "-ls").stdout
    session = systemd.show("anna-tg@ops", "InvocationID")
    home.configure(models={"bot": "haiku"})
    turn_on(home)
    assert (systemd.show("anna-tg@ops", "InvocationID"), systemd.state("anna-tg@ops")) == (session, "active")
    assert (home.path / "started").read_text() == "bot\n"
