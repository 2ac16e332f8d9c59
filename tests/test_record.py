import json

import pytest

from support.server import Server

SECRET = "gh" + "p_" + "Zx81" * 9


def note(home, name="memory/a.md", text="one\n"):
    home.write(home.record / name, text)
    return name


def status(home):
    return json.loads(home.ok("anna-record", "status"))


@pytest.fixture
def remote(home):
    """Another clone of the record's remote."""
    home.ok("anna-record", "init")
    home.git("init", "--bare", "--initial-branch=main", home.base / "remote.git")
    home.git("remote", "add", "origin", home.base / "remote.git")
    home.ok("anna-record", "push")
    home.git("clone", home.base / "remote.git", home.base / "other")
    return home.base / "other"


def commit_elsewhere(home, remote):
    home.write(remote / "theirs.md", "from the laptop\n")
    for args in ["add", "."], ["commit", "-m", "theirs"], ["push"]:
        home.git(*args, cwd=remote)


def test_init_commits_the_template_and_keeps_what_the_user_wrote(home):
    note(home, "memory/MEMORY.md", "mine\n")
    for _ in range(2):
        home.ok("anna-record", "init")
    assert (home.record / "memory/MEMORY.md").read_text() == "mine\n"
    assert {"CLAUDE.md", ".gitignore"} <= set(home.git("ls-files").split())
    assert home.git("log", "--format=%an %s") == "Anna Start the record\n"


def test_only_the_named_files_are_committed(home):
    home.ok("anna-record", "init")
    home.git("add", note(home, "staged.md"))
    home.ok(
        "anna-record",
        "commit",
        "-m",
        "Note it",
        note(home, "memory/*.md"),
        home.record / note(home, "b c.md"),
    )
    note(home, "memory/other.md")
    home.ok("anna-record", "commit", "memory/*.md")
    assert home.git("show", "--name-only", "--format=%s").splitlines() == [
        "Note it",
        "",
        "b c.md",
        "memory/*.md",
    ]
    assert home.git("status", "--porcelain") == "A  staged.md\n?? memory/other.md\n"


def test_a_removed_file_is_committed_as_removed(home):
    home.ok("anna-record", "commit", note(home))
    (home.record / "memory/a.md").unlink()
    for _ in range(2):
        home.ok("anna-record", "commit", "memory/a.md")
    assert home.git("ls-files") == ""


def test_a_secret_is_refused_by_line_and_never_reaches_git(home):
    home.ok("anna-record", "commit", note(home))
    objects = home.git("count-objects")
    refusal = home.refused("anna-record", "commit", "memory", note(home, text=f"one\nkey {SECRET}\n"))
    assert "memory/a.md:2" in refusal
    assert SECRET not in refusal
    assert home.git("count-objects") == objects


def test_a_line_that_the_user_committed_does_not_block_later_edits(home):
    home.ok("anna-record", "init")
    home.git("add", note(home, text=f"{SECRET}\n"))
    home.git("commit", "-m", "by hand")
    home.ok("anna-record", "commit", note(home, text=f"{SECRET}\nmore\n"))
    assert home.git("status", "--porcelain") == ""


@pytest.mark.parametrize("name", ["../.bashrc", "/etc/hostname", "missing.md"])
def test_a_file_that_is_not_in_the_record_is_refused(home, name):
    home.write(".bashrc", "")
    assert name in home.refused("anna-record", "commit", name)


def test_a_repository_around_the_record_is_left_alone(home):
    home.git("init", cwd=home.path)
    home.ok("anna-record", "commit", note(home), env={"GIT_DIR": str(home.path / ".git")})
    assert home.git("ls-files", cwd=home.path) == ""
    assert home.git("ls-files") == "memory/a.md\n"


def test_the_locks_of_a_killed_git_are_cleared(home):
    home.ok("anna-record", "init")
    for name in "index.lock", "refs/heads/main.lock":
        home.write(home.record / ".git" / name, "")
    home.ok("anna-record", "commit", note(home))
    assert home.git("status", "--porcelain") == ""


def test_parallel_commits_all_land(home):
    names = [note(home, f"n{number}.md") for number in range(6)]
    children = [home.start("anna-record", "commit", name) for name in names]
    assert [child.communicate()[1] for child in children] == [""] * 6
    assert home.git("ls-files").split() == names


def test_commits_travel_both_ways(home, remote):
    commit_elsewhere(home, remote)
    home.ok("anna-record", "pull")
    home.ok("anna-record", "commit", note(home))
    home.git("pull", cwd=remote)
    assert (home.record / "theirs.md").exists()
    assert (remote / "memory/a.md").exists()
    assert status(home) == {"repository": True, "remote": "origin", "ahead": 0, "error": None, "faults": []}


def test_a_diverged_remote_costs_one_warning_that_names_the_fix(home, remote):
    commit_elsewhere(home, remote)
    result = home.run("anna-record", "commit", note(home))
    assert (result.returncode, len(result.stderr.splitlines())) == (0, 1)
    assert "pull --rebase" in home.refused("anna-record", "pull")
    assert status(home)["ahead"] == 1
    home.git("pull", "--rebase")
    home.ok("anna-record", "push")
    assert status(home)["error"] is None


def test_a_remote_that_refuses_a_push_has_its_reason_told_until_one_works(home, remote):
    lock = home.base / "remote.git/HEAD.lock"
    lock.touch()
    assert "HEAD.lock" in home.run("anna-record", "commit", note(home)).stderr
    assert "HEAD.lock" in home.run("anna-checks", "anna").stdout
    lock.unlink()
    home.ok("anna-record", "push")
    assert (status(home)["ahead"], status(home)["error"]) == (0, None)


class Remote(Server):
    hangs, requests = False, 0

    def answer(self, path, headers, body):
        self.requests += 1
        self.closing.wait(120 * self.hangs)
        return 401, {}


def test_a_remote_that_wants_a_password_gets_no_prompt(home):
    home.ok("anna-record", "init")
    with Remote() as server:
        home.git("remote", "add", "origin", f"{server.url}/record.git")
        result = home.run("anna-record", "commit", note(home))
    assert result.returncode == 0
    assert "prompts disabled" in result.stderr


def test_a_hanging_remote_is_waited_for_once(home):
    home.ok("anna-record", "init")
    with Remote() as server:
        server.hangs = True
        home.git("remote", "add", "origin", f"{server.url}/record.git")
        fast = home.clock_env("2026-11-05 08:30") | {"FAKETIME": "+0 x6"}
        assert "timed out" in home.run("anna-record", "commit", note(home), env=fast).stderr
        later = home.run("anna-record", "commit", note(home, "b.md"), env=fast | {"FAKETIME": "+100"})
        assert "put off" in later.stderr
        assert server.requests == 1
    assert home.processes() == []
    assert home.git("status", "--porcelain") == ""


# The record's own health


def faults(home):
    return {fault["id"]: fault for fault in status(home)["faults"]}


def test_an_empty_index_and_a_detached_head_are_named_with_a_fix_that_works(home):
    home.ok("anna-record", "init")
    (home.record / ".git/index").write_bytes(b"")
    home.ok("sh", "-c", faults(home)["damaged"]["fix"].removeprefix("run ").strip("`"))
    home.git("checkout", "--detach")
    assert "⛔ record: the record's HEAD is detached" in home.run("anna-doctor", "--wiring").stdout
    home.ok("sh", "-c", faults(home)["head"]["fix"].removeprefix("run ").strip("`"))
    assert faults(home) == {}


def two_machines(home):
    home.ok("anna-record", "init")
    home.git("init", "--bare", "--initial-branch=main", home.base / "shared.git")
    home.git("remote", "add", "origin", home.base / "shared.git")
    home.ok("anna-clock", "add", "2090-01-01", "The first")
    home.git("clone", home.base / "shared.git", home.base / "laptop")
    return home.base / "laptop"


def test_two_machines_clock_lines_merge(home):
    laptop = two_machines(home)
    with (laptop / "clock/2090-01.md").open("a") as month:
        month.write("- [ ] 2090-01-02 --:-- note #abcd From the laptop\n")
    home.git("commit", "-am", "A note", cwd=laptop)
    home.git("push", cwd=laptop)
    home.ok("anna-clock", "add", "2090-01-03", "From here")
    home.git("pull", "--rebase")
    assert len(home.ok("anna-clock", "list").splitlines()) == 3


def test_a_reminder_added_during_a_rebase_is_not_committed_into_it_and_outlives_its_abort(home):
    laptop = two_machines(home)
    for folder in laptop, home.record:
        (folder / "CLAUDE.md").write_text(f"As {folder.name} has it\n")
        home.git("commit", "-am", "Rules", cwd=folder)
    home.git("push", cwd=laptop)
    with pytest.raises(AssertionError, match="CONFLICT"):
        home.git("pull", "--rebase")
    added = home.run("anna-clock", "add", "2090-01-03 09:00", "--ping", "Mid-rebase")
    assert added.returncode == 0 and "middle of a rebase" in faults(home)["operation"]["text"]
    home.git("rebase", "--abort")
    home.ok("anna-clock", "tick")
    assert "Mid-rebase" in home.ok("anna-clock", "list") and "Mid-rebase" in home.git(
        "show", "HEAD:clock/2090-01.md"
    )
    assert "<<<<" not in home.git("log", "--patch")
