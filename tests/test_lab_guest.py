"""From a fresh home to a watched machine and its sites, on the real machine."""

from datetime import UTC, datetime, timedelta

import pytest

from support.checks import disk_at, json_lines
from support.ntfy import free_port

SITES = ("wiki", "photos", "recipes")


@pytest.fixture
def published(guest):
    """Three sites behind a proxy, and one with a port of its own. The ports are the same on loopback here."""
    proxy, own = free_port(), free_port()
    start = "docker run --detach --stop-timeout 0"
    pages = " ".join(f"/www/{site}/index.html" for site in (".", *SITES))
    folders = " ".join(f"/www/{site}" for site in SITES)
    serve = f"tiny:1 sh -c 'mkdir -p {folders}; touch {pages}; exec httpd -f -h /www'"
    script = [f"{start} --name traefik -p {proxy}:80 {serve}", f"{start} --name notes -p {own}:80 {serve}"]
    for site in SITES:
        label = f"traefik.http.routers.{site}.rule=Host(`127.0.0.1`) && PathPrefix(`/{site}`)"
        script.append(f"{start} --name {site} --network none --label '{label}' tiny:1 sleep infinity")
    try:
        guest.run("\n".join(script))
        for port in proxy, own:
            guest.monitor(
                "human-monitor-command", **{"command-line": f"hostfwd_add tcp:127.0.0.1:{port}-:{port}"}
            )
            guest.wait_until(f"busybox wget -q -O /dev/null http://127.0.0.1:{port}/")
        yield
    finally:
        guest.attempt(f"docker rm --force traefik notes {' '.join(SITES)}")
        for port in proxy, own:
            guest.monitor("human-monitor-command", **{"command-line": f"hostfwd_remove tcp:127.0.0.1:{port}"})


@pytest.mark.usefixtures("published")
def test_find_watches_a_machine_and_its_sites_and_a_dead_proxy_is_one_alert(home, telegram, guest):
    disk_at(home, 41)
    guest.connect(home)
    home.write(".ssh/config", "Host nas\nHost github.com\n")
    assert home.ok("anna", "lab", "find") == "anna add-check machine nas --ssh nas\n"
    said = home.ok("anna", "lab", "find", "--add", seconds=600)
    home.ok("anna-watch", seconds=600)
    checks = {check["name"]: check for check in json_lines(home.ok("anna", "lab", "list", "--json"))}
    assert set(checks) == {"nas", "traefik", "notes", *SITES}, said
    assert [(checks[site]["mark"], checks[site]["needs"]) for site in SITES] == [("OK", ["nas"])] * 3
    before = len(telegram.texts)

    guest.run("docker kill traefik")
    for minutes in range(1, 5):
        home.ok("anna-watch", "--due", at=datetime.now(UTC) + timedelta(minutes=minutes), seconds=600)
    (alert,) = telegram.texts[before:]
    assert "container traefik on nas" in alert.splitlines()[0] and all(site in alert for site in SITES)
