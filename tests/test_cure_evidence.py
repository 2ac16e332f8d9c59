"""The evidence for faults that need no machine: a site, a certificate, a port, and a part that hangs."""

import socket
import ssl

import pytest

from support.checks import write_check
from support.cures import Nas, offers, watch
from support.home import need, script, wait_for
from support.server import Server


class Proxy(Server):
    def answer(self, path, headers, body):
        return 502, b"<style>h1 {}</style><h1>Bad Gateway</h1> no route to backend wiki:8080"


def evidence_for(home, kind, *args):
    home.ok("anna-record", "init")
    home.ok("anna-add-check", kind, "it", *args)
    watch(home)
    return home.ok("anna-history", "evidence", "it")


def test_a_site_gives_its_status_and_the_words_of_its_page_but_no_message(home, telegram):
    with Proxy() as proxy:
        evidence = evidence_for(home, "url", proxy.url)
    assert "  It answers 502 Bad Gateway\n" in evidence
    assert "  The page begins: Bad Gateway no route to backend wiki:8080\n" in evidence
    assert len(telegram.sent) == 1 and offers(home) == []


@pytest.mark.slow
def test_a_certificate_gives_its_issuer_its_dates_and_its_names(home):
    key, certificate = home.path / "key.pem", home.path / "certificate.pem"
    make = ["req", "-x509", "-newkey", "ed25519", "-nodes", "-keyout", key, "-out", certificate, "-days", "1"]
    names = ["-subj", "/CN=old-nas", "-addext", "subjectAltName=DNS:old-nas.lan"]
    home.ok(need("openssl"), *make, *names, at="2020-03-01 12:00")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    site = Proxy()
    site.socket = context.wrap_socket(site.socket, server_side=True)
    with site:
        evidence = evidence_for(home, "cert", "127.0.0.1", site.server_port)
    assert "It sends a certificate for old-nas, issued by old-nas\n" in evidence
    assert "until Mar 2 12:00:" in evidence and "It covers the names old-nas.lan\n" in evidence


@pytest.mark.slow
def test_a_closed_port_is_told_apart_from_a_host_that_is_off(home):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        port = closed.getsockname()[1]
        evidence = evidence_for(home, "host", "127.0.0.1", port)
    assert f"Port {port} of 127.0.0.1 takes no connection: Connection refused\n" in evidence
    assert "## The way there\n" in evidence


@pytest.mark.slow
def test_a_part_that_hangs_costs_only_itself(home):
    nas = Nas(home)
    nas.program("ss", "sleep 600")
    nas.program("dmesg", "echo the last part")
    nas.program("journalctl", '[ "$1" != --dmesg ] && cat units/*')
    nas.fail("smbd.service")
    watch(home)
    evidence = home.ok("anna-history", "evidence", "smbd.service")
    assert "## Listening ports\n  (no more answer in 20 s)\n" in evidence
    assert "cannot open the lock file" in evidence and "the last part" in evidence


def test_the_diagnosis_outlives_the_unit_of_the_watch(home, systemd):
    write_check(home, "vpn", "⛔ the tunnel is down")
    home.ok("systemd-run", "--user", "--wait", "--service-type=oneshot", script("anna-watch"))
    assert "the tunnel is down" in wait_for(lambda: home.ok("anna-history", "evidence"))
