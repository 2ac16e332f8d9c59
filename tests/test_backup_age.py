"""The backup-age check, on real files and on real restic and borg repositories."""

import bz2
import gzip
import lzma
import os
import time

import pytest

from support.home import ROOT
from support.sshd import HOST, Sshd


def check(home, *args):
    (line,) = home.ok(ROOT / "lib/checks/backup-age", *args).splitlines()
    return line


def age(folder, hours):
    for file in folder.rglob("*") if folder.is_dir() else [folder]:
        os.utime(file, (file.stat().st_mtime - hours * 3600,) * 2)


def test_the_newest_file_decides(home):
    folder = home.path / "backups"
    assert check(home, "~/backups") == f"⛔ the backup at {folder} is missing"
    (folder / "empty").mkdir(parents=True)
    assert check(home, folder) == f"⛔ the backup at {folder} is missing"
    for name, hours, start in ("old", 30, "⛔"), ("deep/new", 3, "OK"), ("future", -48, "⚠"):
        age(home.write(folder / name, "data"), hours)
        line = check(home, folder)
        assert line.startswith(start) and line.endswith(f"is {hours} h old" if hours > 0 else "(unverified)")


def named_gzip():
    header = b"\x1f\x8b\x08\x08" + bytes(6) + b"a-database-with-a-long-name-2026-11-05.sql\0"
    return header + gzip.compress(b"")[10:]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("new.sql", b""),
        ("new.sql.gz", gzip.compress(b"")),
        ("new.dump", gzip.compress(b"")),
        ("new.gz", named_gzip()),
        ("new.tgz", gzip.compress(bytes(10240))),
        ("new.1", bz2.compress(b"")),
        ("new.XZ", lzma.compress(b"")),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_tonights_empty_dump_is_no_backup(home, name, content):
    new = home.write(f"dumps/{name}", content)
    home.write("dumps/backup.log", "finished")
    assert check(home, new).endswith(" is empty")
    age(old := home.write("dumps/old.gz", gzip.compress(b"rows")), 24)
    assert (
        check(home, "~/dumps") == f"⚠ the backup at {new.parent} is 24 h old, and the newer {name} is empty"
    )
    age(old, 24)
    assert check(home, "~/dumps").startswith("⛔")


def test_one_empty_dump_among_tonights_good_ones(home):
    home.write("dumps/wiki.gz", gzip.compress(b""))
    home.write("dumps/mail.gz", gzip.compress(b"rows"))
    assert check(home, "~/dumps") == f"⚠ the backup at {home.path}/dumps is 0 h old, and wiki.gz is empty"


@pytest.mark.parametrize("program", ["restic", "borg"])
def test_a_repository_is_as_old_as_its_last_whole_backup(home, program):
    home.use(program)
    home.write("data/file", "words")
    env = {"RESTIC_PASSWORD": "for a test", "RESTIC_REPOSITORY": "repository"}
    if program == "restic":
        home.ok("restic", "init", env=env)
        home.ok("restic", "backup", "data", env=env)
    else:
        home.ok("borg", "init", "--encryption=none", "repository")
        assert check(home, "~/repository").endswith("is missing")
        home.ok("borg", "create", "repository::one", "data")
    assert check(home, "~/repository").startswith("OK")
    age(home.path / "repository", 50)
    for left_by_a_killed_run in "locks/1a2b", "lock.roster", "data/0/900":
        home.write(f"repository/{left_by_a_killed_run}", "new")
    assert check(home, "~/repository") == f"⛔ the backup at {home.path}/repository is 50 h old"


@pytest.mark.slow
def test_borg_that_prunes_and_compacts_but_no_longer_creates(home):
    def borg(*args):
        home.ok("borg", *args, env={"BORG_REPO": "repository", "BORG_PASSPHRASE": "for a test"})

    def tidy(keep):
        borg("prune", f"--keep-last={keep}")
        borg("compact")
        return check(home, "~/repository").replace(f" the backup at {home.path}/repository", "")

    home.use("borg")
    borg("init", "--encryption=repokey")
    home.write("data/steady", os.urandom(50_000))
    for number in range(4):
        home.write("data/changing", os.urandom(50_000))
        borg("create", f"::{number}", "data")
    assert tidy(keep=3) == "OK is 0 h old"
    age(home.path / "repository", 9 * 24)
    assert tidy(keep=3).startswith("⛔ is 216 h old")
    assert tidy(keep=2) == "⛔ is 216 h old or older: the latest run only pruned"
    age(home.path / "repository", 24)
    assert not tidy(keep=1).startswith("OK")
    borg("create", "::again", "data")
    assert tidy(keep=1) == "OK is 0 h old"


def test_through_a_real_sshd_with_a_banner(home):
    home.write("it's here/dump", "rows")
    os.utime(home.path / "it's here/dump", (time.time() - 3 * 3600,) * 2)
    link = Sshd(home, home)
    with (link.folder / "sshd_config").open("a") as settings:
        print("Banner", home.write("banner", "find: strangers: Permission denied\n"), file=settings)
    link.start()
    try:
        lines = [check(home, path, "--ssh", HOST) for path in ("~/it's here", "~/access denied")]
    finally:
        link.stop()
    assert lines == [
        f"OK the backup at {home.path}/it's here on {HOST} is 3 h old",
        f"⛔ the backup at {home.path}/access denied on {HOST} is missing",
    ]
