"""The flake and the NixOS module, under real nix."""

import configparser
import json
import os
import re
import shutil
import sys
import tomllib
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from support.brain import Brain
from support.home import ROOT, need, wait_for
from support.nix import LOGIN, commit_all, copy_project, switch_to, unit_files
from support.telegram import TOKEN

ON = f'services.anna.enable = true; services.anna.user = "{LOGIN}";'
CHANNELS = {"bot": {"enabled": True, "transport": "channels", "instance": "den"}, "relay": {"enabled": True}}
DIRECT = {
    "bot": {"enabled": True},
    "backup": {"repository": "/backup", "at": "03:10"},
    "runs": {"morning": "05:45"},
    "notify": {"morning": "08:00", "command": ["mail", "sam"]},
    "watch": {"every_min": 7},
}


def settings(tables):
    return f"services.anna.settings = builtins.fromJSON ''{json.dumps(tables, ensure_ascii=False)}'';"


def add_ping_that_is_due(home, command, text):
    home.ok(command, "clock", "add", "+10min", "--ping", text, at=datetime.now(UTC) - timedelta(minutes=20))


# The flake


def test_flake_check_passes_and_the_lock_fits_the_input(home, nix):
    nix.flake("flake", "check")
    home.ok("nix", "flake", "lock", "--offline", "--no-update-lock-file", cwd=nix.source)
    assert home.git("status", "--porcelain", cwd=nix.source) == ""
    assert json.loads((ROOT / "flake.lock").read_text())["nodes"].keys() == {"root", "nixpkgs"}


def test_there_is_an_app_for_each_command_on_both_systems(nix):
    apps = json.loads(nix.flake("eval", "--json", ".#apps"))
    commands = {file.name for file in (nix.source / "bin").iterdir()}
    assert {system: set(found) for system, found in apps.items()} == dict.fromkeys(
        ["x86_64-linux", "aarch64-linux"], commands | {"default"}
    )
    assert nix.flake("run", ".#anna-config", args=["bot.instance"]) == "ops\n"


def test_the_package_needs_nothing_on_the_path_and_no_shell(home, nix):
    package, bare = nix.package(), {"PATH": ""}
    for file in [*package.glob("bin/*"), *package.glob("hooks/*"), *package.glob("lib/checks/*")]:
        assert re.match(rf"#!{nix.store}/\w+-python3/bin/python3 -IS\n", file.read_text()), file
    home.configure(anna={"timezone": "Asia/Tokyo"})
    assert "How I feel:" in home.ok(package / "bin/anna", "start", env=bare)
    home.ok(package / "bin/anna", "clock", "add", "1 January 2090", "Buy milk", env=bare)
    assert "clock/2090-01.md" in home.git("ls-files")
    home.executable(home.record / "checks/tools", 'IFS=:; printf "OK tools: %s\\n" $TZDIR $PATH')
    found = re.findall(rf"{nix.store}/\w+-(\w+)", home.ok(package / "bin/anna-checks", "tools", env=bare))
    assert {"tzdata", "python3", "git", "coreutils", "screen", "restic"} <= set(found)
    home.hook(package / "bin/anna-stream", "hook", env=bare, hook_event_name="UserPromptSubmit", prompt="hi")
    assert home.stream()[-1]["text"] == "you: hi"


def test_the_package_ships_the_code_as_it_was_written(nix):
    package = nix.package()
    for part in "bin", "hooks", "lib":
        for file in filter(Path.is_file, (nix.source / part).rglob("*")):
            shipped = package / file.relative_to(nix.source)
            assert shipped.read_bytes().partition(b"\n")[2] == file.read_bytes().partition(b"\n")[2], file


def test_the_package_has_its_own_zones_and_a_read_does_not_wait_for_them(home, nix):
    package, no_zones = nix.package(), {"PYTHONTZPATH": "", "TZ": "Asia/Tokyo"}
    home.ok(package / "bin/anna", "start", env=no_zones)
    assert home.ok(package / "bin/anna-config", "anna.timezone", env=no_zones) == "Asia/Tokyo\n"
    when = home.ok(package / "lib/exec/anna-when", "2090-01-10 09:00 Europe/Berlin", env=no_zones)
    assert when == "2090-01-10 17:00\n"

    read = {"hook_event_name": "PreToolUse", "tool_name": "Bash", "tool_input": {"command": "uptime"}}
    gate = ["python3", "-IS", "-X", "importtime", package / "hooks/anna-gate-hook"]
    result = home.run(*gate, stdin=json.dumps(read), env={"ANNA_ENTITY": "anna"})
    assert (result.returncode, result.stdout) == (0, "")
    assert "anna_cfg" in result.stderr
    assert "zoneinfo" not in result.stderr


def test_nix_run_survives_the_garbage_collector_and_moves_on_with_an_upgrade(home, nix, telegram, systemd):
    source = commit_all(home, copy_project(home.base / "upstream"))
    home.configure(relay={"enabled": True})

    def start():
        assert "How I feel:" in nix.flake("run", f"git+file://{source}", args=["start"])
        return (home.path / "bin/anna").resolve().parents[1], systemd.show("anna-relay", "InvocationID")

    old, old_daemon = start()
    home.write(source / "lib/prompts/brain.md", "A newer prompt")
    commit_all(home, source)
    new, new_daemon = start()
    assert old != new and old_daemon != new_daemon
    assert not [file for file in home.files_holding(str(old)) if ".cache" not in file.parts]
    home.ok("anna-units", "off")  # a running process would also be a root
    home.ok("nix", "store", "gc")
    assert (old.exists(), new.exists()) == (False, True)

    add_ping_that_is_due(home, home.path / "bin/anna", "Still here")
    systemd.ctl("start", "anna-clock.service")
    assert any("Still here" in text for text in telegram.texts)
    home.ok(home.path / "bin/anna", "install", "--uninstall")
    home.ok("nix", "store", "gc")
    assert not new.exists()


def test_the_packages_brain_opens_under_screen_5(home, nix, model):
    package = nix.package()
    for folder in package.parents:  # the brain runs as a user who is not root
        if folder.is_relative_to(nix.store.parents[2]):
            folder.chmod(folder.stat().st_mode | 0o011)
    brain = Brain(home, screen="screen5")
    home.ok(package / "bin/anna-day", "open")
    assert json.loads(home.ok(package / "lib/exec/anna-brain-status"))["brain"] == "running"
    model.script["Are you there"] = ["I am."]
    assert brain.say("Are you there?") == "I am."


@pytest.mark.parametrize("linter", [["statix", "check"], ["deadnix", "--fail"]])
def test_the_nix_is_clean(home, nix, linter):
    home.ok(need(linter[0]), linter[1], nix.source)


# The module


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        ('settings.day.clsoe = "01:00";', "services.anna.settings.day.clsoe is not a setting"),
        ('settings.relay.enabled = "yes";', "services.anna.settings.relay.enabled must be of the same type"),
        ("settings.bot.instance = [ 1 ];", "services.anna.settings.bot.instance must be of the same type"),
        ("settings.day.close = null;", "services.anna.settings.day.close"),
        ('settings.runs.morning = "4:00";', "services.anna.settings.runs.morning must be a time"),
        ('settings.day.open = "24:00";', "services.anna.settings.day.open must be a time"),
        ('settings.bot.allow_from = [ 1 "sam" ];', "services.anna.settings.bot.allow_from must be a list"),
        ("settings.relay.bot_port = 65536;", "services.anna.settings.relay.bot_port must be a port"),
        ("settings.relay.bot_port = 8791;", "services.anna.settings.relay.brain_port must differ"),
        (
            'secrets.telegram = "${pkgs.writeText "token" "x"}";',
            "services.anna.secrets.telegram is in the Nix store",
        ),
        ('secrets.claude = "the-token-itself";', "services.anna.secrets.claude"),
        ('checks."../up" = "true";', "services.anna.checks.../up must be named"),
        ('senses."a b" = "true";', "services.anna.senses.a b must be named"),
        ('checks.pool.kind = "zsf";', "services.anna.checks.pool.kind"),
        (
            'claudePackage = pkgs.claude-code // { version = "2.1.237"; };',
            "services.anna.claudePackage is Claude Code 2.1.237, and Anna needs",
        ),
        ('checks.a = { kind = "url"; needs = [ "b\\nreboot" ]; };', "services.anna.checks.a.needs"),
        ('checks.a = { kind = "url"; every = "often"; };', "services.anna.checks.a.every"),
        ("extraPackage = [ ];", "services.anna.extraPackage"),
    ],
)
def test_a_mistake_fails_at_evaluation_and_names_the_option(nix, mistake, message):
    result = nix.evaluate(f"{nix.machine(f'{ON} services.anna.{mistake}')}.system.outPath")
    assert result.returncode and message in result.stderr, result.stderr


@pytest.mark.parametrize(
    ("slip", "named"),
    [
        ("systemd.user.services.anna-clock.wantdBy = [ ];", "wantdBy"),
        ("services.anna.extraPackages = [ pkgs.scren ];", "scren"),
        ("services.anna.package = pkgs.stdenvNoCC.mkDerivation { nme = 1; };", "argument"),
    ],
)
def test_the_stand_ins_reject_what_they_do_not_know(nix, slip, named):
    assert named in nix.evaluate(f"{nix.machine(f'{ON} {slip}')}.system.outPath").stderr


@pytest.mark.parametrize(
    ("mistake", "message"),
    [("realy.enabled = true", "did you mean [relay]?"), ('anna.timezone = "Mars"', "must be a time zone")],
)
def test_the_helper_finds_other_mistakes_in_the_build(nix, mistake, message):
    with pytest.raises(AssertionError, match=re.escape(message)):
        nix.system(f"{ON} services.anna.settings.{mistake};")


def test_open_relay_ports_need_a_firewall(nix):
    machine = nix.machine(f"{ON} {settings(CHANNELS)} networking.firewall.enable = false;")
    assert "services.anna.settings.relay.enabled needs" in nix.evaluate(f"{machine}.system.outPath").stderr


def test_a_module_that_is_off_declares_nothing(nix):
    system = nix.system("")
    assert (unit_files(system), system["environment"]["etc"]) == ({}, {})
    assert system["users"]["users"][LOGIN]["linger"] is False


def test_every_option_is_described_with_an_example_and_documented(nix):
    keys = "builtins.mapAttrs (_: builtins.attrNames)"
    options = nix.value(f"let o = {nix.machine(ON)}.options.services.anna; in {keys} (o // o.secrets)")
    del options["secrets"]
    assert len(options) == 15
    for name, declared in options.items():
        assert {"type", "description", "example"} <= set(declared), name
        assert f"{name}`" in (ROOT / "docs/nixos.md").read_text()


def test_the_documented_example_and_the_vm_test_evaluate(home, nix):
    examples = re.findall(r"```nix\n(services\.anna.*?)```", (ROOT / "docs/nixos.md").read_text(), re.S)
    assert examples
    for example in examples:
        module = f'users.users.sam.home = "{home.path}"; {example}'
        assert nix.value(f"{nix.machine(module)}.system.outPath")
    test = f"(import {nix.source}/tests/nix/vm.nix)"
    node = nix.machine(f'imports = [ (removeAttrs {test}.nodes.machine [ "imports" ]) ];')
    assert nix.value(f"{node}.system.outPath")
    compile(nix.value(f"{test}.testScript"), "vm.nix", "exec")


@pytest.mark.parametrize(("tables", "claude"), [(DIRECT, True), (CHANNELS, True), ({}, False)])
def test_the_module_yields_the_units_and_settings_that_anna_install_does(home, nix, tables, claude):
    package = nix.package()
    choice = "" if claude else "services.anna.claudePackage = null;"
    system = nix.system(f'{ON} {settings(tables)} time.timeZone = "Europe/Berlin"; {choice}')
    declared, made = unit_files(system), Path(system["environment"]["etc"]["xdg/anna"]["source"])
    for program in ["claude", "bun"] if claude else []:
        home.executable(home.programs / program, "exit 1")
    home.configure(anna={"user": LOGIN, "timezone": "Europe/Berlin"}, **tables)
    home.ok(package / "bin/anna-install")

    assert tomllib.loads((made / "anna.toml").read_text()) == home.settings
    rendered = {file.name: file.read_text() for file in home.path.glob(".claude/*.json")}
    assert len(rendered) == 4
    # The module's package is built from the same files, and may have another place in the store.
    root = declared["anna-install.service"]["Service"]["ExecStart"].removesuffix("/bin/anna-install")
    assert {f.name: f.read_text().replace(root, str(package)) for f in made.glob("*.json")} == rendered

    installed = {}
    for file in home.path.glob(".config/systemd/user/*.*"):
        parser = configparser.ConfigParser(interpolation=None, strict=False)
        parser.optionxform = str
        parser.read_string(file.read_text().replace("%h/.local/share/anna/root", root))
        parser.remove_option(file.suffix[1:].title(), "Environment")
        installed[file.name] = {"Install": {}} | {title: dict(parser[title]) for title in parser.sections()}
    for name, sections in declared.items():
        assert sections["Unit"].pop("ConditionUser") == LOGIN
        if name.endswith(".service"):
            assert "/run/current-system/sw/bin" in sections["Service"].pop("Environment")
        for key in "Wants", "After":
            if rest := sections["Unit"].pop(key, "").removeprefix("anna-install.service").strip():
                sections["Unit"][key] = rest
    del declared["anna-install.service"]
    assert declared == installed

    switch_to(system, home, folder := home.base / "units")
    verify = ["--user", "verify", "--recursive-errors=no", *folder.glob("anna-*")]
    home.ok(need("systemd-analyze"), *verify, env={"XDG_RUNTIME_DIR": str(home.base / "tmp")})


def test_a_timer_in_the_spring_gap_gets_a_drop_in(nix):
    system = nix.system(f'{ON} time.timeZone = "Europe/London";')
    (package,) = map(Path, system["systemd"]["packages"])
    assert {file.parent.name: file.read_text() for file in package.glob("lib/systemd/user/*/*")} == {
        "anna-evening.timer.d": "[Timer]\nOnCalendar=Sun *-03-25..31 02:00 Europe/London\n"
    }


def test_a_switch_restarts_the_daemons_and_never_a_session(nix):
    for tables, restarted in (CHANNELS, "anna-relay"), (DIRECT, "anna-tg-direct"):
        system = nix.system(f"{ON} {settings(tables)}")
        services = system["systemd"]["user"]["services"]
        assert {name for name, unit in services.items() if unit["restartIfChanged"]} == {
            restarted,
            "anna-install",
        }
        assert services[restarted]["restartTriggers"] == [system["environment"]["etc"]["xdg/anna"]["source"]]
        assert system["users"]["users"][LOGIN]["linger"]
        has_bun = any(folder.endswith("-bun") for folder in services["anna-day-open"]["path"])
        assert (
            has_bun
            == ("anna-relay" in system["networking"]["firewall"]["extraCommands"])
            == (tables is CHANNELS)
        )


def test_a_nixos_machine_boots_delivers_a_ping_and_keeps_the_users_files(home, nix, telegram, systemd):
    token = home.write(home.base / "token", TOKEN)
    tables = home.settings | {"anna": {"user": 'Sam "S" \\ Ø'}, "garden": {"valve": 3}}
    shutil.rmtree(home.path / ".config/anna")
    sense = home.write(
        home.base / "mood", '#!/bin/sh\necho \'{"severity": 1, "sensation": "odd", "why": "x"}\''
    )
    module = f"""{ON} {settings(tables)}
        services.anna.claudePackage = null;
        services.anna.secrets.telegram = "{token}";
        services.anna.senses.mood = {sense};
        services.anna.checks.site = {{ kind = "url"; args = [ "{telegram.url}/bot'$(id)" ]; }};"""
    system = nix.system(
        f'{module} services.anna.checks.valve = "echo OK valve: $(anna-config garden.valve)";'
    )
    switch_to(system, home, systemd.global_units)
    anna = Path(system["users"]["users"][LOGIN]["packages"][0], "bin/anna")
    home.env["PATH"] += f":{anna.parent}"
    systemd.reboot()
    wait_for(lambda: systemd.state("default.target") == "active")

    assert home.ok(anna, "config", "anna.user") == 'Sam "S" \\ Ø\n'
    assert "CLAUDE.md" in home.git("ls-files")
    assert "OK valve: 3" in home.ok(anna, "checks", "valve")
    assert "odd" in home.ok(anna, "body", "--line")
    home.run(anna, "checks", "site")
    assert "bot'$(id)" in [method for method, _ in telegram.calls]
    assert not [
        file for file in nix.store.glob("*-anna-files/*") if file.is_file() and TOKEN in file.read_text()
    ]
    assert Path(home.ok(anna, "install", "--settings", "brain").strip()).resolve().is_relative_to(nix.store)

    add_ping_that_is_due(home, anna, "From NixOS")
    assert "until the next boot" in home.ok(anna, "stop")
    assert systemd.state("anna-clock.timer") == "inactive"
    systemd.make_overdue("anna-clock.timer")
    assert "already installed" in home.ok(anna, "start")
    wait_for(lambda: any("From NixOS" in text for text in telegram.texts))
    assert not (home.path / "bin").exists() and not (home.path / ".config/systemd").exists()
    assert "services.anna.enable = false" in home.refused(anna, "install", "--uninstall")

    own = home.executable(home.record / "checks/mine", "echo OK mine: yes")
    switch_to(
        nix.system(f'{module} services.anna.checks.mine = "echo OK mine: no";'), home, systemd.global_units
    )
    systemd.ctl("start", "anna-clock.service")
    assert not os.path.lexists(home.record / "checks/valve")
    assert "yes" in own.read_text()
    assert home.run(anna, "install", "--check").stdout == "changed by hand: ~/anna-record/checks/mine\n"


def test_the_module_takes_over_from_a_clone_and_keeps_its_config(home, nix):
    home.ok("anna-install")
    config = home.config_file.read_text()
    switch_to(system := nix.system(ON), home, home.base / "units")
    said = home.ok(Path(system["users"]["users"][LOGIN]["packages"][0], "bin/anna-install"))
    assert "Left your own ~/.config/anna/anna.toml" in said
    assert "services.anna are not in use" in home.stream()[-1]["text"]
    assert home.config_file.read_text() == config
    assert not [*home.path.glob("bin/*"), *home.path.glob(".config/systemd/user/*")]


def test_a_declared_check_has_its_needs_and_its_pace_and_the_fixes_are_linked(home, nix):
    fix = {"check": "wiki", "title": "restart the wiki", "run": ["systemctl", "restart", "wiki"]}
    module = f"""{ON} services.anna.fixes.wiki = builtins.fromJSON ''{json.dumps(fix)}'';
        services.anna.checks.proxy = "echo OK proxy: up";
        services.anna.checks.wiki =
          {{ kind = "url"; args = [ "http://127.0.0.1:9/" ]; needs = [ "proxy" ]; every = "5min"; }};"""
    switch_to(system := nix.system(module), home, home.base / "units")
    anna = Path(system["users"]["users"][LOGIN]["packages"][0], "bin/anna")
    home.ok(anna, "install")
    assert tomllib.loads(home.config_file.with_name("fixes.toml").read_text()) == {"wiki": fix}
    plan = map(json.loads, home.ok(anna, "checks", "--plan").splitlines())
    (wiki,) = (check for check in plan if check["name"] == "wiki")
    assert (wiki["kind"], wiki["needs"], wiki["every"]) == ("url", ["proxy"], 300)


def test_another_users_manager_starts_nothing(home, nix, systemd):
    other = f'users.users.sam.home = "{home.path}"; services.anna = {{ enable = true; user = "sam"; }};'
    switch_to(nix.system(other), home, systemd.global_units)
    systemd.reboot()
    wait_for(lambda: systemd.state("default.target") == "active")
    assert systemd.show("anna-clock.timer", "LoadState") == "loaded"
    assert systemd.ctl("list-units", "--no-legend", "--state=active,activating,failed", "anna-*") == ""
    assert not home.record.exists()


CONNECT = """
import os, socket
def reaches(uid, host, port):
    os.seteuid(uid)
    with socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET) as client:
        reached = client.connect_ex((host, port)) == 0
    os.seteuid(0)
    return reached
ports = 8791, 8792, 8793
servers = [socket.create_server(("127.0.0.1", port)) for port in ports]
for uid in 65534, 4242, 0:
    print([p for p in ports if reaches(uid, "127.0.0.1", p) or reaches(uid, "::ffff:127.0.0.1", p)])
"""


@pytest.mark.parametrize("nftables", [False, True])
def test_only_annas_user_reaches_the_relays_ports(home, nix, nftables):
    if os.getuid():
        pytest.skip("needs root, to connect as several users")
    user = f'users.users.nobody.home = "{home.path}"; {ON.replace(LOGIN, "nobody")}'
    machine = nix.machine(f"{user} {settings(CHANNELS)} networking.nftables.enable = {json.dumps(nftables)};")
    network = nix.value(f"{machine}.config.networking")
    if nftables:
        table = network["nftables"]["tables"]["anna"]
        home.write("ruleset.conf", f"table {table['family']} anna {{\n{table['content']}}}\n")
        start, stop = (
            "nft -f ruleset.conf",
            f"nft delete table inet anna\n{network['nftables']['preCheckRuleset']}",
        )
        stop += "\nnft --check -f ruleset.conf; grep -c nobody ruleset.conf && exit 1"
    else:
        start, stop = network["firewall"]["extraCommands"] * 2, network["firewall"]["extraStopCommands"]
    connect = f"{sys.executable} {home.write('connect.py', CONNECT)}"
    helper = 'ip46tables() { iptables -w "$@"; ip6tables -w "$@"; }'
    path = ":".join([home.env["PATH"], *(str(Path(need(name)).parent) for name in ("ip", "nft", "iptables"))])
    script = "\n".join([helper, "ip link set lo up", start, connect, stop, connect])
    lines = home.ok("unshare", "--net", "bash", "-ec", script, env={"PATH": path}).splitlines()
    everything = "[8791, 8792, 8793]"
    assert [line for line in lines if "[" in line] == [everything, "[8793]", "[8793]", *[everything] * 3]
