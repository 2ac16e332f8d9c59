"""anna-backup, with the real restic: a lost home comes back, and a backup that is not whole says so."""

import json
import os
import shutil
import sqlite3
import threading
from contextlib import closing

import pytest

from support.home import need, wait_for

PASSWORD = "correct horse battery staple"


@pytest.fixture(scope="session")
def empty_repository(tmp_path_factory):
    return tmp_path_factory.mktemp("restic") / "empty"


@pytest.fixture
def repository(home, empty_repository):
    """An installed Anna with a repository. One is made and then copied, since making it takes seconds."""
    home.use("restic")
    folder = home.base / "backup disk"
    home.configure(backup={"repository": str(folder)})
    home.ok("anna-install")
    home.write(home.secrets / "restic", f"\ufeff{PASSWORD}\r\n")
    if not empty_repository.exists():
        home.ok("anna-backup", "init", "--repository", empty_repository)
    return shutil.copytree(empty_repository, folder)


def result(home):
    return json.loads((home.state / "backup.json").read_text())


def say(home, number, text):
    message = {"id": str(number), "session": "s", "ts": "2026-11-05T08:30:00Z", "role": "user", "text": text}
    home.ok("anna-continuity", "ingest", stdin=json.dumps(message))


@pytest.mark.slow
def test_back_up_during_writes_lose_the_home_and_start_again_elsewhere(home, repository, telegram):
    home.ok("anna-clock", "add", "2090-01-05 09:00", "--ping", "Renew the domain")
    home.write(home.record / "hosts/nas.md", "The zeppelin pool has four disks.\n")
    home.executable(home.record / "checks/mine", "echo OK mine")
    home.write(".claude/projects/p/session.jsonl", "{}\n")
    caches = [".claude/cache/x", ".claude/tool/CACHEDIR.TAG", ".local/state/anna/recall.db-old"]
    for name in caches:
        home.write(name, "cached")
    os.mkfifo(home.state / "pipe")
    say(home, 0, "The spare key is under the flamingo")
    home.record.rename(home.base / "big disk")
    home.record.symlink_to(home.base / "big disk")

    finished, written = threading.Event(), []

    def keep_writing():
        while not finished.is_set():
            say(home, len(written) + 1, "chatter")
            written.append(home.ok("anna-clock", "add", "+9d", f"note {len(written)}").split()[1])

    # An open connection keeps the newest messages in the write-ahead log, outside the database's file.
    with closing(sqlite3.connect(home.state / "continuity.db")) as reader:
        reader.execute("SELECT count(*) FROM messages").fetchall()
        writer = threading.Thread(target=keep_writing)
        writer.start()
        try:
            before = wait_for(lambda: list(written))
            assert "backed up" in home.ok("anna-backup", "run")
        finally:
            finished.set()
            writer.join()
    assert result(home)["last_ok"] and not result(home)["last_error"]
    assert home.files_holding(PASSWORD) == [home.secrets / "restic"]

    shutil.rmtree(home.path)
    shutil.rmtree(home.base / "big disk")
    home.path = home.base / "new home"
    home.env["HOME"], record = str(home.path), home.path / "anna-record"
    home.write(".claude/settings.json", "mine")
    flags = ["--repository", repository, "--password-file", home.write("password", PASSWORD)]
    assert "~/.ssh is in no snapshot" in home.ok("anna-backup", "restore", "--to", home.path, *flags)
    assert (home.path / ".claude.before-restore/settings.json").read_text() == "mine"
    assert (home.path / ".claude/projects/p/session.jsonl").exists()
    assert not any((home.path / name).exists() for name in caches)
    assert (home.path / ".config/anna/secrets").stat().st_mode & 0o777 == 0o700

    assert "How I feel" in home.ok("anna", "start")
    assert home.ok("anna-install", "--check") == ""
    assert all(item in home.ok("anna-clock", "list") for item in before)
    home.git("fsck", "--strict", cwd=record)
    assert "OK mine" in home.ok("anna-checks", "mine")
    assert "four disks" in home.ok("anna-recall", "zeppelin")
    assert "flamingo" in home.ok("anna-recall", "where is the spare key")
    assert home.ok("anna-continuity", "export").count("chatter") >= len(before)
    home.ok("anna-clock", "tick", at="2090-01-05 09:00")
    assert telegram.texts[-1] == "Renew the domain"


@pytest.mark.slow
def test_retention_verify_and_a_restore_that_replaces_nothing(home, repository):
    home.configure(paths={"secrets": str(home.base / "vault")})
    home.secrets.rename(home.base / "vault")
    note = home.write(home.record / "hosts/nas.md", "first")
    home.configure(backup={"keep_daily": 0, "keep_weekly": 0, "keep_monthly": 0})
    home.ok("anna-backup", "run")
    home.write(note, "second")
    latest = home.ok("anna-backup", "run").split()[-1]
    assert [line.split()[0] for line in home.ok("anna-backup", "list").splitlines()] == [latest]
    assert home.ok("anna-backup", "verify").startswith(f"OK snapshot {latest}")

    was = note.stat()
    home.write(note, "rotted")
    os.utime(note, ns=(was.st_atime_ns, was.st_mtime_ns))
    assert f"{note} differs" in home.refused("anna-backup", "verify")

    assert "holds a record already" in home.refused("anna-backup", "restore", "--to", home.path)
    assert note.read_text() == "rotted" and not list(home.path.glob(".anna-restore*"))
    out = home.ok("anna-backup", "restore", "--to", "look", "--snapshot", latest)
    assert (home.path / "look/anna-record/hosts/nas.md").read_text() == "second"
    assert f"it belongs at {home.base}/vault" in out
    assert (home.path / f"look/outside-home{home.base}/vault/restic").exists()

    pack = max(repository.glob("data/*/*"), key=lambda file: file.stat().st_size)
    pack.chmod(0o600)
    pack.write_bytes(pack.read_bytes()[::-1])
    assert "restic restore" in home.refused("anna-backup", "verify")


@pytest.mark.slow
def test_each_failure_is_recorded_for_the_doctor(home, repository):
    home.write(home.state / "backup.json", '{"last_ok": "2026-11-05T03:00:00+00:00"}')
    (home.path / ".claude").rename(home.path / "moved")
    assert ".claude is missing" in home.refused("anna-backup", "run")
    assert result(home)["last_ok"].startswith("2026-11-05") and ".claude" in result(home)["last_error"]
    assert "⚠" in home.stream()[-1]["text"]
    (home.path / "moved").rename(home.path / ".claude")

    home.write(home.secrets / "restic", "wrong")
    assert "wrong password" in home.refused("anna-backup", "run", env={"RESTIC_PASSWORD": PASSWORD})
    assert "wrong password" in result(home)["last_error"]
    assert not list((home.path / ".cache/anna").glob("backup*"))
    (home.secrets / "restic").unlink()
    assert "put its password in" in home.refused("anna-backup", "init")
    assert "restic is missing" in home.refused("anna-backup", "list")


@pytest.mark.slow
def test_init_makes_a_password_and_is_harmless_twice(home):
    assert "set repository" in home.refused("anna-backup", "init")
    home.configure(backup={"repository": "~/backups"})
    assert "not installed" in home.refused("anna-backup", "init")
    home.use("restic")
    assert "off this machine" in home.ok("anna-backup", "init")
    password = (home.secrets / "restic").read_text()
    assert len(password) > 40 and (home.secrets / "restic").stat().st_mode & 0o777 == 0o600
    assert "the password opens it" in home.ok("anna-backup", "init")
    assert (home.secrets / "restic").read_text() == password and (home.path / "backups/config").exists()


def test_credentials_reach_restic_as_variables_and_never_as_arguments(home):
    home.configure(backup={"repository": "s3:127.0.0.1/anna"})
    home.write(home.secrets / "restic", PASSWORD)
    home.write(home.secrets / "restic-env", "# keys\r\nexport AWS_ACCESS_KEY_ID='a b'\r\n\r\n")
    home.executable(
        home.programs / "restic", 'echo "$*|$AWS_ACCESS_KEY_ID|$RESTIC_REPOSITORY" >~/seen; echo []'
    )
    assert home.ok("anna-backup", "list") == "none\n"
    arguments, *variables = (home.path / "seen").read_text().strip().split("|")
    assert variables == ["a b", "s3:127.0.0.1/anna"] and "s3:" not in arguments
    home.write(home.secrets / "restic-env", "just-a-key\n")
    assert home.refused("anna-backup", "list").endswith("restic-env:1 is not NAME=value\n")


@pytest.mark.parametrize("restic", ["restic", "restic18"])
@pytest.mark.slow
def test_a_snapshot_from_a_wrong_clock_is_not_taken_for_the_latest(home, repository, restic):
    note = home.write(home.record / "note.md", "stale")
    say(home, 1, "The journal is copied too")
    # restic reads the clock past libfaketime, so it is told the time.
    ahead = '[ "$1" != backup ] || set -- "$@" --time "2090-01-01 03:00:00"'
    (home.programs / "restic").unlink()
    home.executable(home.programs / "restic", f'{ahead}\nexec {need(restic)} "$@"')
    home.ok("anna-backup", "run")
    home.use_as("restic", restic)
    home.write(note, "fresh")
    home.ok("anna-backup", "run")
    assert "2090-01-01" in home.ok("anna-backup", "list")
    home.ok("anna-backup", "restore", "--to", home.base / "new")
    assert (home.base / "new/anna-record/note.md").read_text() == "fresh"


@pytest.mark.slow
def test_a_record_that_is_gone_or_a_crash_fails_the_backup(home, repository):
    home.record.rename(home.base / "unmounted")
    home.record.mkdir()
    assert "the record is gone" in home.refused("anna-backup", "run")
    home.record.rmdir()
    (home.base / "unmounted").rename(home.record)
    (home.programs / "restic").unlink()
    home.executable(home.programs / "restic", "echo '[7]'")
    home.start("anna-backup", "run").communicate()
    assert "not subscriptable" in result(home)["last_error"]


@pytest.mark.slow
def test_what_links_lead_to_is_restored_and_what_is_not_kept_is_said_beforehand(home, repository):
    home.configure(anna={"user": "Sam"}, notify={"command": [f"{home.path}/send"]})
    home.executable("send", "true")
    home.write(home.secrets / "ntfy", "a token")
    home.write(home.record / "hosts/nas.md", "Four disks")
    for link in home.config_file, home.secrets / "ntfy", home.record / "hosts":
        link.symlink_to(link.rename(home.base / link.name))
    (home.record / "photos").symlink_to(home.programs)
    for verb in "run", "verify":
        said = home.ok("anna-backup", verb)
        lacking = [line.split()[5] for line in said.splitlines() if line.startswith("⚠ A restore will lack")]
        assert lacking == [f"{home.programs},", f"{home.path}/send,"]

    shutil.rmtree(home.path)
    shutil.rmtree(home.base / "hosts")
    (home.base / "anna.toml").unlink()
    home.path = home.base / "new home"
    home.env["HOME"] = str(home.path)
    flags = ["--repository", repository, "--password-file", home.write("password", PASSWORD)]
    said = home.ok("anna-backup", "restore", "--to", home.path, *flags)
    assert "anna.toml was a link" in said and "anna.toml names the old home" in said
    assert home.ok("anna-config", "anna.user") == "Sam\n"
    assert (home.path / "anna-record/hosts/nas.md").read_text() == "Four disks"
    assert (home.path / ".config/anna/secrets/ntfy").readlink() == home.base / "ntfy"


@pytest.mark.slow
def test_a_run_that_ran_after_the_snapshot_is_not_started_again_by_a_restore(home, repository, telegram):
    for when in "2090-01-05 09:00", "2090-01-09 09:00":
        home.ok("anna-clock", "add", when, "--run", f"Prune the pool on {when}")
    home.ok("anna-backup", "run")
    shutil.rmtree(home.path)
    flags = ["--repository", repository, "--password-file", home.write("password", PASSWORD)]
    home.ok("anna-backup", "restore", "--to", home.path, *flags, at="2090-01-06 09:00")
    home.executable(home.programs / "systemd-run", "true")
    home.ok("anna-clock", "tick", at="2090-01-09 09:01")
    [told] = telegram.texts
    assert "did not start the run" in told and "2090-01-05" in told
    [started] = [line["text"] for line in home.stream() if line["text"].startswith("started run")]
    assert started.endswith("2090-01-09 09:00")
