"""A made-up lab of 9 machines and 34 services with a month of history, whose proxy has just exited."""

import json
import random
from datetime import UTC, datetime, timedelta

from support.checks import json_lines

NOW = datetime(2026, 11, 26, 8, 40, tzinfo=UTC)
DAY = 86400
MACHINES = ["backup", "dock", "mail", "media", "nas", "pi", "pve1", "pve2", "router"]
PROXIED = ["bazarr", "gitea", "grafana", "immich", "mealie", "paperless", "vaultwarden", "wiki"]
OTHERS = """adguard audiobookshelf authelia calibre esphome frigate home-assistant jellyfin mosquitto
    nextcloud ntfy octoprint plex printer prowlarr proxmox radarr roundcube sonarr syncthing tandoor truenas
    navidrome unifi zigbee""".split()  # noqa: SIM905


def machine_findings(host, dice):
    def seen(mark, thing, words, **fields):
        return {"mark": mark, "text": f"{thing} on {host} {words}", "id": thing, "host": host} | fields

    space, memory = dice.randint(20, 75), dice.randint(15, 70)
    yield seen("OK", "/", f"is {space}% full", metrics={"used_percent": space})
    yield seen("OK", "memory", f"is {memory}% used", metrics={"memory_percent": memory})
    yield seen("OK", "load", "is 0.4, with 4 CPUs", metrics={"load": 0.4})
    for letter in "abcdef"[: dice.randint(1, 6)]:
        yield seen("OK", f"disk sd{letter}", "passes SMART")
    if host in ("mail", "pi", "pve1", "pve2"):
        yield seen("⚠", "12 updates", "are waiting", id="updates", state="waiting")
    if host == "nas":
        yield seen("⚠", "pool tank", "is 87% full", state="full", metrics={"used_percent": 87})
    if host == "pi":
        yield seen("⚠", "disk sdz", "cannot be read through its USB bridge", state="unseen")
    if host == "dock":
        log = "unable to get ACME account: permissions 644 for acme.json are too open"
        yield seen("⛔", "container traefik", "has exited, with status 1", state="exited", detail=log)


def site_finding(name, dice):
    url = f"https://{name}.home.example"
    seen = {"id": url, "host": f"{name}.home.example"}
    if name in PROXIED:
        return seen | {"mark": "⛔", "text": f"{url} answers 502", "state": "502"}
    return seen | {
        "mark": "OK",
        "text": f"{url} answers 200",
        "metrics": {"response_ms": dice.randint(9, 90)},
    }


def spans_of(section, dice, is_down):
    """A month, in which there may have been some outages."""
    moment, end = NOW.timestamp() - 30 * DAY, NOW.timestamp()
    last_well = end - 600 if is_down else end
    for day in sorted(dice.sample(range(1, 29), dice.choice([0, 0, 0, 1, 1, 2]))):
        began, seconds = end - (30 - day) * DAY, dice.choice([180, 300, 420, 2700])
        yield {"section": section, "from": moment, "to": began, "up": True}
        yield {"section": section, "from": began, "to": began + seconds, "up": False}
        moment = began + seconds
    yield {"section": section, "from": moment, "to": last_well, "up": True}
    if is_down:
        yield {"section": section, "from": last_well, "to": end, "up": False}


def picture_of(findings):
    """As the watch would leave it."""
    marks = {"began": (NOW - timedelta(minutes=10)).isoformat(), "acked": False, "muted": False}
    faults = [
        {"key": finding["section"], "detail": "", "fix": "", "ended": 0} | marks | finding
        for finding in findings
        if finding["mark"] == "⛔"
    ]
    lines = [f"⛔ {faults[0]['text']}", f"{len(PROXIED)} sites behind it answer 502: {', '.join(PROXIED)}"]
    incident = {"key": "dock", "faults": [fault["key"] for fault in faults], "lines": lines} | marks
    return {"ts": NOW.isoformat(), "findings": findings, "faults": faults, "incidents": [incident]}


def build(home):
    """Add the checks, and leave the picture and the history that their findings would. None of them runs."""
    dice, home.now = random.Random(3), NOW
    looks = {host: list(machine_findings(host, dice)) for host in MACHINES}
    looks |= {name: [site_finding(name, dice)] for name in PROXIED + OTHERS}
    looks["gateway"] = [{"mark": "OK", "text": "192.168.1.1 answers", "id": "ping", "host": "192.168.1.1"}]
    for name, findings in looks.items():
        call = f'machine" --ssh {name}' if name in MACHINES else f'url" {findings[0]["id"]}'
        call = 'host" 192.168.1.1' if name == "gateway" else call
        needs = "# needs: dock\n" if name in PROXIED else ""
        home.executable(home.record / "checks" / name, f'{needs}exec "${{ANNA_CHECKS}}/{call}')
    looks["anna"] = [{"mark": "OK", "text": "anna: her units, hooks and gate work"}]
    findings = [finding | {"section": name} for name, found in looks.items() for finding in found]
    checks = {check["name"]: check for check in json_lines(home.ok("anna-checks", "--plan"))}
    home.write(home.state / "watch/round.json", json.dumps(picture_of(findings) | {"checks": checks}))

    points = []
    for finding in (finding for finding in findings if "metrics" in finding):
        for days in range(14, 0, -1):
            metrics = {name: value * dice.uniform(0.85, 1) for name, value in finding["metrics"].items()}
            points.append(finding | {"ts": (NOW - timedelta(days)).isoformat(), "metrics": metrics})
    home.ok("anna-history", "add", stdin="\n".join(map(json.dumps, points)))
    spans = [span for name in looks for span in spans_of(name, dice, name in [*PROXIED, "dock"])]
    latest = {"ts": NOW.isoformat(), "findings": findings, "faults": [], "spans": spans}
    home.ok("anna-history", "round", stdin=json.dumps(latest))
