"""The status page, as it reads before anything is unfolded."""

import re
from datetime import timedelta
from html import escape
from html.parser import HTMLParser

import pytest

from support import page_lab
from support.checks import disk_at, finding, write_check
from support.cures import Nas, watch


class Page(HTMLParser):
    """`shown` is the text that is not folded away, with a | between the elements."""

    def __init__(self, source):
        super().__init__()
        self.source, self.open, self.shown, self.tags = source, [], "", set()
        self.feed(source.partition("<body>")[2])

    def handle_starttag(self, tag, attributes):
        self.open.append(tag)
        self.tags |= {tag, *dict(attributes)}

    def handle_endtag(self, tag):
        self.open = self.open[:-1]

    def handle_data(self, data):
        if self.open.count("details") == self.open.count("summary") and data.strip():
            self.shown += f"{data.strip()}|"


def page_of(home, **options):
    return Page((home.path / home.ok("anna-page", **options).strip()).read_text())


def test_a_lab_shows_its_incident_then_nine_machines_and_then_its_services_by_name(home):
    page_lab.build(home)
    page = page_of(home)
    top, machines, services = re.split(r"\|Machines\||\|Services\|", page.shown.partition("|More|")[0])
    assert top.startswith("Anna: 1 incident needs action|")
    assert re.search(r"container traefik on dock has exited.*8 sites.*acme.json", top)
    assert re.findall(r"([\w.]+)\|(\w+)\|[\d.]+%", machines) == [
        ("dock", "Fault"),
        ("nas", "Warning"),
        ("pi", "Unseen"),
        *((name, "OK") for name in ("backup", "mail", "media", "pve1", "pve2", "router")),
    ]
    assert machines.count("updates waiting") == 4
    names = re.findall(r"([a-z-]+)\|(?:Fault\|)?[\d.]+%", services)
    assert names == page_lab.PROXIED + sorted([*page_lab.OTHERS, "gateway"])
    assert "192.168" not in page.shown and "passes SMART" not in page.shown and "passes SMART" in page.source
    assert len(re.findall("<i[ >]", page.source)) == 30 * (9 + 34)
    assert re.search(r">100%</text><text[^>]*>0</text><text[^>]*>disk, 1\d days<", page.source)
    assert re.search(r">[\d.]+ ms</text><text[^>]*>0</text><text[^>]*>response, ", page.source)
    assert not {"script", "src", "href"} & page.tags


def test_the_title_says_all_is_well_only_of_what_was_just_seen(home):
    home.now = page_lab.NOW
    disk_at(home, 41)
    write_check(home, "pool", "OK pool: fine")
    home.ok("anna-watch")
    assert page_of(home).shown.startswith("Anna: nothing needs action|")
    assert page_of(home, at=home.now + timedelta(hours=5)).shown.startswith("Anna: the watch has stopped|")
    write_check(home, "pool", finding("⚠", "cannot see the pool", unverified=True))
    home.ok("anna-watch")
    assert re.match(r"Anna: no fault found, but not all can be seen.*\|pool\|Unseen", page_of(home).shown)


def test_the_watch_renews_a_page_on_which_text_stays_text(home):
    trap = '<script>alert(1)</script><img src=x onerror="y"> $name'
    home.now = page_lab.NOW
    disk_at(home, 41)
    assert "no round yet" in home.refused("anna-page")
    write_check(home, "nas", finding("⛔", trap, id=trap, host=trap, detail=trap, metrics={trap: 1}))
    home.ok("anna-clock", "add", "tomorrow 9am", "--ping", f"Buy {trap}")
    home.ok("anna-watch", at=home.now - timedelta(hours=1))
    home.ok("anna-watch")
    page = Page((home.state / "page.html").read_text())
    assert page.shown.startswith("Anna: 1 incident needs action|Checked|Thu 26 Nov 2026, 08:40")
    assert page.shown.count(trap) == 2 and f"Buy {escape(trap)}" in page.source
    assert "svg" in page.tags and not {"script", "img", "link", "iframe", "src", "href"} & page.tags


def test_of_very_many_services_those_that_are_well_fold_away(home):
    disk_at(home, 41)
    for number in range(41):
        write_check(home, f"job{number}", "OK it ran" if number else "⚠ it was slow")
    home.ok("anna-watch")
    assert re.search(r"\|Services\|job0\|Warning\|[^|]*\|40 OK\|More", page_of(home).shown)


@pytest.mark.slow
def test_an_incident_shows_its_offer(home, telegram):
    disk_at(home, 41)
    Nas(home).fail("smbd.service")
    watch(home)
    assert re.search(r"smbd.*I can restart.*\|Machines\|", page_of(home).shown)
