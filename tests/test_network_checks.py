"""The kinds url, cert, host and dns, against real servers on loopback."""

import json
import random
import shutil
import socket
import ssl
import subprocess
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler

import pytest

from support.home import ROOT, need, wait_for
from support.ntfy import free_port, is_listening
from support.server import Server


def check(home, kind, *args, **options):
    return home.ok(ROOT / "lib/checks" / kind, *args, **options).splitlines()


def cannot(home, kind, *args, **options):
    return home.refused(ROOT / "lib/checks" / kind, *args, **options)


@pytest.fixture
def bare(home):
    """An environment in which only Python and the test's own programs are found."""
    (home.programs / "python3").symlink_to(shutil.which("python3", path=home.env["PATH"]))
    return {"PATH": str(home.programs)}


@pytest.fixture
def closed_port():
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


class Site(Server):
    def answer(self, path, *_):
        return None if path == "/drop" else (int(path[1:] or 200), "Welcome, café".encode())


def test_host_on_a_port(home, closed_port):
    with Site() as site:
        assert check(home, "host", "127.0.0.1", site.server_port)[0].startswith("OK 127.0.0.1 port")
    assert check(home, "host", "127.0.0.1", closed_port) == [
        f"⛔ 127.0.0.1 port {closed_port} does not answer: Connection refused"
    ]


def test_host_by_the_exit_statuses_of_ping(home, bare):
    assert "cannot run ping" in cannot(home, "host", "127.0.0.1", env=bare)
    for status, line in (0, "OK 127.0.0.1 answers"), (1, "⛔ 127.0.0.1 does not answer: no reply to ping"):
        home.executable(home.programs / "ping", f"exit {status}")
        assert check(home, "host", "127.0.0.1") == [line]
    home.executable(home.programs / "ping", "echo 'ping: connect: Network is unreachable' >&2; exit 2")
    assert check(home, "host", "127.0.0.1") == ["⛔ 127.0.0.1 does not answer: Network is unreachable"]
    home.executable(home.programs / "ping", "echo 'ping: socket: Operation not permitted' >&2; exit 2")
    assert "not permitted" in cannot(home, "host", "127.0.0.1")


@pytest.mark.slow
def test_url(home, closed_port):
    with Site() as site:
        for path, options, mark, words in [
            ("", ["--text", "café"], "OK", "answers 200"),
            ("/401", ["--status", "401"], "OK", "answers 401"),
            ("/503", [], "⛔", "answers 503"),
            ("", ["--text", "Goodbye"], "⛔", "without the words"),
            ("/drop", [], "⛔", "does not answer"),
        ]:
            (line,) = check(home, "url", site.url + path, *options)
            assert line.startswith(mark) and words in line
    assert "does not answer" in check(home, "url", f"http://127.0.0.1:{closed_port}")[0]


@pytest.mark.slow
def test_cert_through_its_life(home, closed_port):
    key, cert = home.base / "key.pem", home.base / "cert.pem"
    request = "req -x509 -newkey ed25519 -nodes -days 30 -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([need("openssl"), *request.split(), "-keyout", key, "-out", cert], capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(cert, key)
    site = Site()
    site.socket = context.wrap_socket(site.socket, server_side=True)

    def verdict(*options, days=0, trusted=True):
        env = home.clock_env("2026-01-01") | {"FAKETIME": f"+{days}d"}
        env |= {"SSL_CERT_FILE": str(cert)} if trusted else {}
        (line,) = check(home, "cert", "127.0.0.1", site.server_port, *options, env=env)
        return line.replace(f" the certificate of 127.0.0.1 port {site.server_port}", "")

    with site:
        assert verdict() == verdict("--insecure", trusted=False) == "OK expires in 29 days"
        assert verdict(days=15) == "⚠ expires in 14 days"
        assert verdict(days=25) == "⛔ expires in 4 days"
        assert (
            verdict(days=31) == verdict("--insecure", days=31) == "⛔ is not valid: certificate has expired"
        )
        assert verdict(trusted=False).startswith("⛔ is not valid: self")
        url = site.url.replace("http", "https")
        assert [check(home, "url", url, *flag)[0][0] for flag in ([], ["--insecure"])] == ["⛔", "O"]
    assert check(home, "cert", "127.0.0.1", closed_port)[0].endswith("Connection refused (unverified)")


class Page(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.headers)
        if self.path == "/flaky" and len(self.server.asked) == 1:
            return
        status, headers, body = 200, {"Content-Type": "text/html; charset=ISO-8859-1"}, "Übersicht"
        if "Python-urllib" in self.headers["User-Agent"]:
            status = 403
        elif self.path == "/moved" or (self.path == "/cookie" and not self.headers["Cookie"]):
            status, headers = 302, {"Location": self.path.replace("moved", ""), "Set-Cookie": "seen=1"}
        elif self.path.startswith("/to/"):
            status, headers = 302, {"Location": self.path.removeprefix("/to/")}
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body.encode("latin-1"))

    def log_message(self, *_):
        pass


class Pages(Server):
    def __init__(self):
        super().__init__()
        self.RequestHandlerClass, self.asked = Page, []


@pytest.mark.parametrize(
    ("path", "options"),
    [
        ("/", []),
        ("/", ["--text", "Übersicht"]),
        ("/moved", ["--status", "302"]),
        ("/cookie", []),
        ("/flaky", []),
    ],
)
def test_a_site_that_opens_in_a_browser_is_up(home, path, options):
    with Pages() as site:
        assert check(home, "url", site.url + path, *options)[0].startswith("OK")


def test_a_secret_header_goes_only_to_the_addresses_own_server(home):
    home.write(home.secrets / "wiki", "\ufeffX-Api-Key: open-sesame\r\n")
    with Pages() as site, Pages() as other:
        assert check(home, "url", f"{site.url}/to/{other.url}/", "--header-file", "wiki")[0].startswith("OK")
    assert (site.asked[0]["X-Api-Key"], other.asked[0]["X-Api-Key"]) == ("open-sesame", None)


def certificate(home, name, days, *options):
    request = ["req", "-x509", "-newkey", "ed25519", "-nodes", "-days", str(days), "-subj", f"/CN={name}"]
    home.ok(need("openssl"), *request, "-keyout", f"{name}.key", "-out", f"{name}.pem", *options)
    return (home.path / f"{name}.pem").read_text()


@pytest.mark.parametrize(
    ("issuer_days", "own_days", "start"), [(3, 90, "⛔ the issuer of the certificate"), (300, 6, "OK")]
)
def test_the_whole_chain_counts_and_a_short_life_is_no_fault(home, issuer_days, own_days, start):
    certificate(home, "root", 3650)
    issuer = certificate(home, "issuer", issuer_days, "-CA", "root.pem", "-CAkey", "root.key")
    signing = ["-CA", "issuer.pem", "-CAkey", "issuer.key", "-addext", "subjectAltName=IP:127.0.0.1"]
    chain = home.write("chain.pem", certificate(home, "own", own_days, *signing) + issuer)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(chain, home.path / "own.key")
    site = Pages()
    site.socket = context.wrap_socket(site.socket, server_side=True)
    with site:
        (line,) = check(home, "cert", "127.0.0.1", site.server_port, env={"SSL_CERT_FILE": "root.pem"})
    assert line.startswith(start)


# ups


def looks(home, kind, checks, **options):
    """Each check's findings, from one process."""
    printed = home.ok(ROOT / "lib/checks" / kind, "--many", stdin=json.dumps(checks), **options)
    return {look["section"]: look["findings"] for look in map(json.loads, printed.splitlines())}


@pytest.mark.parametrize(
    ("life", "later", "trusting", "insecure"),
    [
        (90, 30, None, None),
        (90, 75, "⚠ expires in 14 days", "⚠ expires in 14 days"),
        (90, 85, "⛔ expires in 4 days", "⚠ expires in 4 days"),
        (6, 3, None, None),
        (6, 5, "⚠ expires in 24 h", "⚠ expires in 24 h"),
    ],
)
def test_a_site_warns_of_its_own_certificates_end(home, life, later, trusting, insecure):
    certificate(home, "own", life, "-addext", "subjectAltName=IP:127.0.0.1")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(home.path / "own.pem", home.path / "own.key")
    site = Site()
    site.socket = context.wrap_socket(site.socket, server_side=True)
    url = site.url.replace("http", "https")
    env = home.clock_env("2026-01-01") | {"FAKETIME": f"+{later}d", "SSL_CERT_FILE": "own.pem"}
    with site:
        found = looks(home, "url", {"trusting": [url], "insecure": [url, "--insecure"]}, env=env)
    for name, wanted in ("trusting", trusting), ("insecure", insecure):
        answer, *warnings = found[name]
        lines = [f"{one['mark']} {one['text'].partition('127.0.0.1 ')[2]}" for one in warnings]
        assert (answer["mark"], lines) == ("OK", [wanted] if wanted else [])


def test_a_sites_trouble_is_named_in_plain_words(home, closed_port):
    with Site() as site:
        found = looks(
            home,
            "url",
            {
                "closed": [f"http://127.0.0.1:{closed_port}"],
                "plain": [site.url.replace("http", "https")],
                "proxy": [f"{site.url}/502"],
                "mistyped": ["wiki"],
            },
        )
    assert [found[name][0].get("state") for name in ("closed", "plain", "proxy")] == [
        "refused",
        "down",
        "502",
    ]
    assert found["closed"][0]["text"].endswith("does not answer: Connection refused")
    assert found["plain"][0]["text"].endswith("no secure connection could be made: wrong version number")
    assert found["mistyped"][0]["unverified"] and "Errno" not in str(found)


@contextmanager
def dnsmasq(home):
    port = free_port()
    settings = [f"--port={port}", "--listen-address=127.0.0.1", "--bind-interfaces", "--local=/lan/"]
    settings += [
        "--host-record=nas.lan,10.0.0.10",
        "--host-record=six.lan,fd00::6",
        "--cname=files.lan,nas.lan",
    ]
    settings += ["--txt-record=motd.lan,hello there", "--conf-file=/dev/null", "--no-resolv", "--no-hosts"]
    settings += [f"--host-record=many.lan,10.0.1.{number}" for number in range(60)]
    server = subprocess.Popen([need("dnsmasq"), "--no-daemon", *settings], stderr=subprocess.DEVNULL)
    try:
        wait_for(lambda: is_listening(port))
        yield f"127.0.0.1:{port}"
    finally:
        server.terminate()
        server.wait()


QUERIES = {
    "nas.lan": ("OK", "answers 10.0.0.10 for nas.lan"),
    "NAS.lan. --expect 10.0.0.10": ("OK", "10.0.0.10"),
    "nas.lan --expect 10.0.0.1": ("⛔", "answers 10.0.0.10 for nas.lan, not 10.0.0.1"),
    "six.lan": ("OK", "fd00::6"),
    "six.lan --expect FD00:0::6": ("OK", "fd00::6"),
    "files.lan --expect nas.lan": ("OK", "nas.lan, 10.0.0.10"),
    "motd.lan --expect hello": ("OK", "hello there"),
    "10.0.0.10 --expect nas": ("OK", "answers nas.lan"),
    "many.lan --expect 10.0.1.59": ("OK", "10.0.1."),
    "absent.lan": ("⛔", "it knows no such name"),
    "motd.lan": ("⛔", "it has no such record"),
    "example.org": ("⛔", "it refuses the query"),  # it has no upstream
}


def test_dns_against_a_real_dnsmasq(home):
    with dnsmasq(home) as server:
        found = looks(home, "dns", {query: [*query.split(), "--server", server] for query in QUERIES})
    for query, (mark, words) in QUERIES.items():
        assert found[query][0]["mark"] == mark and words in found[query][0]["text"], found[query]
    assert check(home, "dns", "nas.lan", "--server", server)[0].endswith(
        "does not answer: Connection refused"
    )
    assert "QUERY is a name" in cannot(home, "dns", "http://nas", "--server", server)
    assert "--server takes" in cannot(home, "dns", "nas.lan", "--server", "127.0.0.1:70000")


def test_a_reply_that_is_no_answer_is_a_fault_and_never_a_crash(home):
    chance = random.Random(3)

    def babble(link):
        with suppress(OSError):
            while True:
                query, sender = link.recvfrom(512)
                loop = query[:2] + b"\x81\x80\0\1\0\1\0\0\0\0\xc0\x0c"
                link.sendto(chance.choice([query, loop, loop[:12], b""]) + chance.randbytes(20), sender)

    with socket.socket(type=socket.SOCK_DGRAM) as link:
        link.bind(("127.0.0.1", 0))
        threading.Thread(target=babble, args=[link], daemon=True).start()
        args = ["nas.lan", "--server", f"127.0.0.1:{link.getsockname()[1]}"]
        found = looks(home, "dns", dict.fromkeys(map(str, range(30)), args))
    assert [findings[0]["mark"] for findings in found.values()] == ["⛔"] * 30
