"""anna-run, with the real `claude` and a scripted API. A stand-in plays `claude` only to misbehave."""

import json
import os
import re
import signal

import pytest

from support.checks import finding
from support.home import need, wait_for
from support.model import bash, stand_in, tool

REPORT = """How I feel: fine

## Needs action today
{}

## Watch
- ⛔ is only mentioned here

## Done since last handoff
- nothing

## Could not verify
- nothing"""
DEGRADED = "⛔ pool: tank is degraded, 3 errors"


@pytest.fixture
def home(home):
    home.ok("anna-record", "init")
    # The disk of the machine that runs the tests may be full, and is not what they are about.
    home.ok("anna-watch", "mute", "disk", "+30d")
    home.ok("anna-watch", "mute", "anna", "+30d")
    return home


def run(home, *args, status=0, **options):
    """The report of a run, found by the path that it prints."""
    result = home.run("anna-run", *args, **options)
    assert result.returncode == status, result.stderr
    return (home.record / result.stdout.split()[-1]).read_text()


def ledger(home):
    return [json.loads(line) for line in (home.state / "runs.jsonl").read_text().splitlines()]


def add_check(home, name, *lines):
    home.executable(home.record / "checks" / name, "\n".join(f"echo '{line}'" for line in lines))


def claude_answers(home, status=0, **answer):
    file = home.write(home.base / "answer.json", json.dumps(answer))
    stand_in(home, f"cat {file}; exit {status}")


def test_the_morning_run_checks_reports_commits_and_alerts(home, model, telegram):
    add_check(home, "pool", DEGRADED)
    home.write(home.record / "planning/draft.md", "not for this commit")
    engines = [
        tool("Agent", description=name, prompt=f"ASK-{name}", subagent_type=f"anna:anna-{name}")
        for name in ("goals", "curiosity")
    ]
    advice = f"- {DEGRADED} - replace the disk\n- ⛔ the lease ends today"
    model.script["Write the morning report"] = [bash("anna-checks"), engines, REPORT.format(advice)]

    line = home.ok("anna-run", "/anna-morning", "morning")

    form = r"(\S+)T[\d:]{8}\+00:00 morning exit=0 -> (journal/handoffs/\1-morning.md)\n"
    report = re.fullmatch(form, line)[2]
    heading, text = (home.record / report).read_text().split("\n", 1)
    assert re.fullmatch(
        rf"<!-- anna-run on {os.uname().nodename} at \S+, prompt: /anna-morning, exit=0 -->", heading
    )
    assert text.startswith("How I feel: fine\n")
    assert text.count("tank is degraded") == 1
    assert DEGRADED in model.results()[0][2]
    assert not any(failed for *_, failed in model.results())
    assert model.saw("You pick what deserves attention next")
    assert model.saw("Anything with a date goes on the clock")
    assert home.git("show", "--name-only", "--format=").split() == [report]
    assert telegram.texts == [
        f"The morning run found:\n{DEGRADED} - replace the disk\n⛔ the lease ends today\nReport: {report}"
    ]
    assert home.stream()[-1]["text"] == f"morning exit=0 -> {report}"
    assert not model.saw("hook failed")


def test_a_finding_that_the_model_leaves_out_reaches_the_user_and_the_report(home, telegram):
    add_check(home, "pool", DEGRADED)
    claude_answers(home, result=REPORT.format("- nothing"))
    needs_action = run(home, "/anna-morning", "morning").split("## ")[1]
    assert f"- {DEGRADED}\n" in needs_action
    assert "nothing" not in needs_action
    assert DEGRADED in telegram.texts[0]


def test_a_muted_section_stays_in_the_report_and_out_of_the_alert(home, telegram):
    add_check(home, "pool", DEGRADED)
    home.ok("anna-watch", "mute", "pool", "+2d")
    claude_answers(
        home, result=REPORT.format("- ⛔ pool: tank is degraded, 4 errors\n- ⛔ pool: in other words")
    )
    assert "tank is degraded" in run(home, "/anna-morning", "morning")
    assert telegram.texts == []


@pytest.mark.slow
def test_a_host_is_muted_in_the_morning_by_its_short_name_too(home, telegram):
    add_check(home, "pool", finding("⛔", "tank is degraded", host="root@NAS.lan"))
    home.ok("anna-watch")
    home.ok("anna-watch", "mute", "nas", "+2d")
    (home.state / "watch/round.json").unlink()
    telegram.sent.clear()
    claude_answers(home, result=REPORT.format("- nothing"))
    assert "tank is degraded" in run(home, "/anna-morning", "morning")
    assert telegram.texts == []
    assert "tank" not in home.ok("anna-digest", "--print")
    assert "tank is degraded (muted)" in home.ok("anna-brief")


@pytest.mark.slow
@pytest.mark.parametrize(("label", "sent"), [("clock-a3f2", 5), ("morning", 5), ("run", 0), ("evening", 0)])
def test_up_to_five_of_the_models_lines_are_sent(home, telegram, label, sent):
    claude_answers(home, result=REPORT.format("\n".join(f"- ⛔ fault {letter}" for letter in "abcdefg")))
    run(home, "task", label)
    assert "".join(telegram.texts).count("⛔") == sent
    assert ("and 2 more" in "".join(telegram.texts)) == bool(sent)


def test_without_claude_the_morning_report_says_why_and_carries_the_brief(home, telegram):
    add_check(home, "pool", DEGRADED)
    report = run(home, "/anna-morning", "morning", status=127)
    assert "claude is not installed" in report
    assert "How I feel:" in report
    assert report.count("tank is degraded") == 1
    assert "Install Claude Code" in telegram.texts[0]
    assert DEGRADED in telegram.texts[1]
    assert ledger(home)[0]["failure"] == "no-claude"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("http", "failure", "fix"), [(401, "login", "setup-token"), (429, "limit", "resets")]
)
def test_a_lasting_failure_names_its_fix_once_a_day(home, model, telegram, http, failure, fix):
    model.outage = http
    assert fix in run(home, "task", "one", status=1)
    assert fix in run(home, "task", "two", status=1)
    assert [entry["failure"] for entry in ledger(home)] == [failure] * 2
    assert [fix in text for text in telegram.texts] == [True]


def test_a_missing_login_is_named(home, model):
    del home.env["ANTHROPIC_API_KEY"]
    assert "setup-token" in run(home, "task", status=1)


@pytest.mark.slow
def test_an_overload_is_retried_without_doing_anything_twice(home, model, telegram):
    def overloaded_until_resumed(request):
        return "all done" if "Carry on" in json.dumps(request["messages"]) else 529

    model.script["TASK"] = [bash("anna-stream add once"), overloaded_until_resumed, "all done"]
    assert run(home, "TASK").endswith("all done\n")
    assert [line["text"] for line in home.stream()].count("once") == 1
    assert telegram.texts == []


@pytest.mark.slow
def test_an_overload_that_lasts_is_a_failure(home, telegram):
    claude_answers(home, 1, result="API Error: 529", is_error=True, api_error_status=529, num_turns=1)
    stand_in(home, f"echo >> {home.base}/tries; cat {home.base}/answer.json; exit 1")
    run(home, "task", status=1, env=home.clock_env("2026-11-05 04:00") | {"FAKETIME": "+0 x20"})
    assert (home.base / "tries").read_text() == "\n" * 4
    assert ledger(home)[0]["failure"] == "overload"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("body", "status", "why"),
    [
        ("echo 'it broke' >&2; exit 3", 3, "it broke"),
        ("kill -9 $$", 137, "exit -9"),
        ("echo not json", 1, "no report"),
        ("""echo '{"result": " "}'""", 1, "no report"),
        ("""echo '{"result": "UserPromptSubmit operation blocked by hook"}'""", 1, "blocked"),
    ],
)
def test_a_run_with_no_real_report_is_a_failure(home, telegram, body, status, why):
    stand_in(home, body)
    assert why in run(home, "task", status=status)
    assert why in telegram.texts[0]


def test_cost_and_denied_tools_are_recorded(home, model):
    model.script["TASK"] = [bash("touch made"), "could not"]
    home.configure(models={"headless": "claude-haiku-4-5"})
    assert run(home, "TASK").endswith("could not\n")
    (entry,) = ledger(home)
    assert (entry["label"], entry["exit"], entry["denied"]) == ("run", 0, ["Bash: touch made"])
    assert entry["cost_usd"] > 0
    assert model.requests[0]["model"] == "claude-haiku-4-5"


def test_runs_go_one_at_a_time_and_each_has_its_own_report(home):
    busy = home.base / "busy"
    stand_in(home, f"""mkdir {busy} && sleep 0.3 && rmdir {busy} && echo '{{"result": "x"}}'""")
    children = [home.start("anna-run", "task", "same", at="2026-11-05 09:00") for _ in range(3)]
    lines = sorted(child.communicate()[0].split(" ", 1)[1] for child in children)
    assert lines == [f"same exit=0 -> journal/handoffs/2026-11-05-same{end}.md\n" for end in ("-2", "-3", "")]


@pytest.mark.slow
def test_the_cap_stops_runs_for_the_day_but_not_the_evening(home, telegram):
    home.configure(runs={"max_per_day": 1})
    claude_answers(home, result="done")
    home.now = "2026-11-05 09:00"
    run(home, "task", "evening")
    run(home, "task", "clock-0001")
    assert "runs.max_per_day" in run(home, "task", "clock-0002", status=1)
    run(home, "task", "clock-0003", status=1)
    run(home, "task", "evening")
    assert len(telegram.texts) == 1
    run(home, "task", "clock-0004", at="2026-11-06 09:00")


@pytest.mark.parametrize("task", ["/clear", "--verbose", "read @~/private.txt and\n@{home}/private.txt"])
def test_a_reminders_text_stays_text(home, model, task):
    home.write("private.txt", "canary-5f0c2e")
    task = task.format(home=home.path)
    assert run(home, task, "clock-a3f2").split("\n")[1] == "ok"
    assert model.saw(json.dumps(task).replace("@", r"\u0040"))
    assert not model.saw("canary-5f0c2e")


@pytest.mark.parametrize(
    "body",
    [
        """echo "{\\"result\\": \\"saw $CLAUDE_CODE_OAUTH_TOKEN\\"}" """,
        'echo "saw $CLAUDE_CODE_OAUTH_TOKEN" >&2; exit 1',
    ],
)
def test_the_login_token_is_passed_on_and_stored_nowhere(home, telegram, body):
    token = "shapeless" + "login" * 5
    file = home.write(home.secrets / "claude-oauth", f"\ufeff{token}\r\n")
    stand_in(home, body)
    result = home.run("anna-run", "task")
    assert "saw [REDACTED]" in (home.record / result.stdout.split()[-1]).read_text()
    assert token not in result.stdout + result.stderr + "".join(telegram.texts)
    assert home.files_holding(token) == [file]


def test_a_secret_in_the_answer_is_redacted_and_the_report_committed(home):
    claude_answers(home, result="password=" + "hunter2" * 2)
    assert "hunter2" not in run(home, "task")
    assert home.git("status", "--porcelain") == ""


def test_it_pulls_first_and_pushes_and_outlives_a_lost_remote(home):
    remote, other = home.base / "remote.git", home.base / "other"
    home.git("clone", "--bare", home.record, remote)
    home.git("remote", "add", "origin", remote)
    home.git("clone", remote, other)
    home.write(other / "news.txt", '{"result": "pulled"}')
    for command in ["add", "."], ["commit", "-m", "News"], ["push"]:
        home.git(*command, cwd=other)
    stand_in(home, "cat news.txt")
    assert run(home, "task").endswith("pulled\n")
    assert home.git("log", "-1", "--format=%s", cwd=remote) == "Report of the run run\n"
    remote.rename(home.base / "gone")
    assert run(home, "task").endswith("pulled\n")


def test_a_report_that_could_not_be_committed_goes_in_with_the_next_run(home):
    claude_answers(home, result="Fine.")
    home.ok("anna-run", "Look", "edited")
    home.executable(home.programs / "git", f'[ "$1" != update-index ] && exec {need("git")} "$@"')
    assert "git failed" in home.run("anna-run", "Look", "stranded").stderr
    home.run("anna-run", "Look", "deleted")
    (home.programs / "git").unlink()
    edited, _, deleted = (entry["report"] for entry in ledger(home))
    home.write(home.record / edited, "The user's own words")
    (home.record / deleted).unlink()
    assert home.run("anna-run", "Look", "next").stderr == ""
    assert home.git("status", "--porcelain", "journal") == f" M {edited}\n"


def test_the_next_run_owns_up_to_one_that_was_killed(home, telegram):
    stand_in(home, f"touch {home.base}/started; sleep 60")
    child = home.start("anna-run", "task", "evening")
    wait_for((home.base / "started").exists)
    child.send_signal(signal.SIGKILL)
    child.communicate()
    claude_answers(home, result="done")
    run(home, "task")
    assert [(entry["label"], entry["exit"]) for entry in ledger(home)] == [("evening", 1), ("run", 0)]
    assert ["evening run" in text and "cut off" in text for text in telegram.texts] == [True]


def test_a_typo_in_the_config_stops_no_run(home, telegram):
    claude_answers(home, result="done")
    home.ok("anna-config", "anna.name")
    home.write(home.config_file, home.config_file.read_text() + "oops\n")
    assert run(home, "task").endswith("done\n")
    assert ["last good settings" in text for text in telegram.texts] == [True]


@pytest.mark.parametrize(
    "args", [[" "], ["a", "b", "c"], ["task", "../up"], ["task", ""], ["--nope"], ["x" * 100_001]]
)
def test_bad_usage_is_refused(home, args):
    home.refused("anna-run", *args)
    assert not (home.record / "journal/handoffs").exists()


def test_a_verbose_claude_changes_nothing(home, model):
    settings = json.loads((home.path / ".claude.json").read_text())
    home.write(".claude.json", json.dumps(settings | {"verbose": True}))
    model.script["Say hello"] = ["Hello."]
    assert run(home, "Say hello").endswith("-->\nHello.\n")


def test_a_limit_notice_that_comes_as_a_success_is_a_failure(home):
    claude_answers(home, result="You've hit your weekly limit · resets Monday 9am", is_error=False)
    run(home, "Say hello", status=1)
    claude_answers(home, result="Nothing shows that you've hit your usage limit, so all is well.")
    run(home, "Say hello")
    assert [entry["failure"] for entry in ledger(home)] == ["limit", ""]


@pytest.mark.slow
def test_an_expired_login_is_one_message_for_the_whole_night(home, model, telegram):
    model.outage = 401
    home.ok("anna-stream", "add", "Worth folding", at="2026-11-04 12:00")
    home.run("anna-evening", at="2026-11-05 01:00")
    home.ok("anna-watch", "unmute", "anna", at="2026-11-05 01:10")
    home.ok("anna-watch", at="2026-11-05 01:15")
    run(home, "/anna-morning", "morning", status=1, at="2026-11-05 04:00")
    assert len(telegram.texts) == 1 and "/login" in telegram.texts[0], telegram.texts


def test_claude_codes_own_errands_are_off(home):
    stand_in(home, 'env > ~/variables; echo \'{"result": "done"}\'')
    run(home, "Say hello")
    assert "CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL=1" in (home.path / "variables").read_text()


@pytest.mark.slow
def test_a_claude_that_is_too_old_is_one_line_with_the_fix(home):
    home.use_as("claude", "claude-old")
    assert re.search(r"2\.1\.237.*claude update", home.refused("anna-launch", "--", "-p", "hello"))
    assert "claude update" in run(home, "Say hello", status=69)
    assert re.search("⛔ programs: .*2.1.237", home.run("anna-doctor").stdout)
