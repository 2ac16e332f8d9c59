"""Fixtures that every test may use: an empty home, and stand-ins for the two remote services."""

import os
import tempfile
from pathlib import Path

import pytest

from support import workers
from support.guest import running
from support.home import Home, link_everyday_programs
from support.model import Model
from support.nix import Nix
from support.systemd import Systemd
from support.telegram import Telegram

OUTSIDE = {"model", "systemd", "nix"}  # the fixtures that start a large outside program


def pytest_addoption(parser):
    parser.addoption("--month-seeds", type=int, default=1, help="live the month with each of N seeds")
    parser.addoption("--thorough", action="store_true", help="damage each of a home's files by itself")
    parser.addoption("--all", action="store_true", help="run the slow tests too")
    parser.addoption("--guest", action="store_true", help="run the tests of the real machine, and no others")
    parser.addoption("--standalone", action="store_true", help="only tests that need no outside program")
    at_once = min(len(os.sched_getaffinity(0)), 8) + 1  # the extra one works while another waits
    parser.addoption("--workers", type=int, default=at_once, help="run N tests at a time; --pdb needs 1")


def pytest_collection_modifyitems(config, items):
    """Slow tests run with --all, or when a file or -k picks them. They go first, so that none ends alone."""
    asked_for = config.option.all or config.option.keyword or config.option.file_or_dir
    items.sort(key=lambda item: not item.get_closest_marker("slow"))
    left_out = [
        item
        for item in items
        if (item.get_closest_marker("slow") and not asked_for)
        or (config.option.standalone and OUTSIDE & set(item.fixturenames))
        or config.option.guest != ("guest" in item.fixturenames)
    ]
    config.hook.pytest_deselected(items=left_out)
    items[:] = [item for item in items if item not in left_out]


def pytest_runtestloop(session):
    count = min(session.config.option.workers, len(session.items))
    if session.config.option.guest:  # each worker boots a machine, which needs a core to itself
        count = 1 if os.getenv("ANNA_TEST_GUEST") else min(count, len(os.sched_getaffinity(0)), 2)
    if count < 2 or session.testsfailed or session.config.option.collectonly:
        return None
    workers.run(session, count)
    return True


@pytest.fixture(scope="session")
def everyday_programs(tmp_path_factory):
    return link_everyday_programs(tmp_path_factory.mktemp("programs"))


@pytest.fixture
def home(everyday_programs):
    # Not tmp_path: the sockets of screen and Claude Code need a short path.
    with tempfile.TemporaryDirectory(prefix="anna-", ignore_cleanup_errors=True) as folder:
        home = Home(Path(folder).resolve(), everyday_programs)
        yield home
        home.close()


@pytest.fixture
def telegram(home):
    """A loopback Bot API, with the home's bot turned on, given its token and told its chat."""
    with Telegram() as server:
        server.connect(home)
        yield server


@pytest.fixture
def model(home):
    """The real `claude` on the home's PATH, talking to a scripted loopback API."""
    with Model() as server:
        server.connect(home)
        yield server


@pytest.fixture
def systemd(home):
    """A real user manager. Name it after `model`, so that its units get the model's variables."""
    with Systemd(home) as manager:
        yield manager


@pytest.fixture(scope="session")
def guest():
    """A real machine, which the tests of one worker share. guest.connect(home) lets a home reach it."""
    with running() as machine:
        yield machine


@pytest.fixture(scope="session")
def nix_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("nix")
    yield folder
    for inner, *_ in os.walk(folder):  # the store's folders are read-only
        Path(inner).chmod(0o700)


@pytest.fixture
def nix(home, nix_folder):
    return Nix(home, nix_folder)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("ANNA_TEST_NO_SKIPS"):
        report.outcome = "failed"
    return report
