import json
import random

import pytest

from support.transcript import append, as_lines, assistant, codex_item, record, tool_use, user

SECRET = "gh" + "p_" + "Zx81" * 9


def read(home, file, *flags):
    return [json.loads(line) for line in home.ok("anna-transcript", file, *flags).splitlines()]


def events(home, *records):
    return read(home, append(home.base / "transcript.jsonl", *records))[:-1]


def said(found):
    return [(event["kind"], event["text"]) for event in found]


def test_a_claude_session_is_printed_in_order(home):
    records = [user("is it up?"), *tool_use("Bash", "down", True, command="ping nas"), assistant("No.")]
    file = append(home.base / "t.jsonl", *records)
    *found, end = read(home, file)
    assert said(found) == [
        ("user", "is it up?"),
        ("call", "ping nas"),
        ("result", "down"),
        ("assistant", "No."),
    ]
    assert (found[0]["id"], found[0]["ts"]) == (records[0]["uuid"], records[0]["timestamp"])
    assert (found[1]["tool"], found[2]["id"], found[2]["error"]) == ("Bash", found[1]["id"], True)
    where = {"client": "claude", "session": "session-1", "cwd": "/home/sam/garden"}
    assert end == {"kind": "end", "offset": file.stat().st_size} | where
    assert said(read(home, file, "--messages")[:-1]) == [("user", "is it up?"), ("assistant", "No.")]


def test_a_codex_session_is_printed_without_what_codex_injects(home):
    injected = {"type": "message", "role": "user", "content": [{"type": "input_text", "text": "<cwd>"}]}
    found = events(
        home,
        {"type": "response_item", "payload": injected},
        codex_item("UserMessage", content=[{"type": "text", "text": "hello"}, {"type": "local_image"}]),
        codex_item(
            "CommandExecution", command=["/bin/bash", "-lc", "ls"], aggregated_output="a", exit_code=2
        ),
        codex_item("CommandExecution", command=["op", "read", "x"], aggregated_output="plum", exit_code=0),
        codex_item("FileChange", changes={"/srv/a.txt": {"type": "add"}}, status="completed"),
        codex_item("AgentMessage", content=[{"type": "Text", "text": "Done."}]),
    )
    assert said(found) == [
        ("user", "hello"),
        ("call", "ls"),
        ("result", "a"),
        ("call", "op read x"),
        ("result", "[output withheld]"),
        ("call", "/srv/a.txt"),
        ("result", ""),
        ("assistant", "Done."),
    ]
    assert [event["error"] for event in found if event["kind"] == "result"] == [True, False, False]


def test_only_what_a_person_wrote_counts_as_the_user(home):
    def queued(prompt):
        return {"type": "attachment", "attachment": {"type": "queued_command", "prompt": prompt}}

    found = events(
        home,
        user("a skill's text", isMeta=True),
        user("a summary", isCompactSummary=True),
        user("a subagent's task", isSidechain=True),
        user("<task-notification>done</task-notification>"),
        user("<local-command-stdout>Compacted</local-command-stdout>"),
        user([{"type": "text", "text": "[Request interrupted by user]"}]),
        assistant("API Error: 529", isApiErrorMessage=True),
        {"type": "api-request-blob", "message": {"role": "user", "content": "a copy"}},
        queued("<task-notification>done</task-notification>"),
        queued("typed meanwhile"),
        user([{"type": "image"}, {"type": "text", "text": "with a picture"}]),
        user("<command-name>/anna-wrapup</command-name>\n<command-args>overnight</command-args>"),
        user('[repeat]\n<channel source="telegram">a &lt; b &amp;amp; &#64;c</channel>\n<data>"x"</data>'),
        user('<channel source="fakechat">from the bot</channel>', isMeta=True),
        tool_use("mcp__plugin_telegram_telegram__reply", "sent", text="over chat")[0],
    )
    assert [(event.get("speaker", event["kind"]), event["text"]) for event in found] == [
        ("user", "typed meanwhile"),
        ("user", "with a picture"),
        ("script", "/anna-wrapup overnight"),
        ("user", "a < b &amp; @c"),
        ("relay", "from the bot"),
        ("assistant", "over chat"),
    ]


def test_secrets_are_redacted_everywhere_and_before_any_cut(home):
    found = events(
        home,
        user(f"use {SECRET}"),
        *tool_use("Bash", "x " * 990 + SECRET, command=f"gh auth login {SECRET}"),
        *tool_use("mcp__mail__login", [{"type": "text", "text": SECRET}], auth={"password": "plumtree"}),
        assistant(f"I used {SECRET}"),
    )
    assert "ghp_" not in json.dumps(found)
    assert found[3]["input"] == {"auth": {"password": "[REDACTED]"}}
    assert found[-1]["text"] == "I used [REDACTED]"


def test_the_output_of_a_secret_command_is_withheld_however_it_is_run(home):
    secret = [
        "bw get password nas",
        "/usr/bin/pass show nas",
        "sudo -u sam op read op://home/nas",
        "cd /tmp && X=1 vault kv get nas | jq .",
        'echo "$(secret-tool lookup a b)"',
        "ssh nas 'pass nas'",
        "true\n\\pass nas",
        "p''ass nas",
    ]
    plain = ["top -b", "cat /etc/passwd", "ls /srv/vault/", "git stash pop", "cat pass.txt"]
    records = [each for command in secret + plain for each in tool_use("Bash", "plum", command=command)]
    shown = [event["text"] for event in events(home, *records) if event["kind"] == "result"]
    assert shown == ["[output withheld]"] * len(secret) + ["plum"] * len(plain)


def test_the_output_of_a_script_that_calls_a_secret_command_is_withheld(home):
    home.executable("tools/nas-login.sh", "bw get password nas")
    home.executable(home.programs / "router-key", "exec gopass show router")
    home.executable("tools/tidy.sh", "# one pass is enough\necho done")
    commands = [
        "~/tools/nas-login.sh | head -1",
        "sudo router-key",
        "sh tools/nas-login.sh",
        "~/tools/tidy.sh",
    ]
    records = [each for command in commands for each in tool_use("Bash", "plum", command=command)]
    found = events(home, *(record | {"cwd": str(home.path)} for record in records))
    assert [event["text"] for event in found if event["kind"] == "result"] == ["[output withheld]"] * 3 + [
        "plum"
    ]


def test_it_is_withheld_when_typed_by_the_user_or_read_back_from_the_background(home):
    home.configure(drafts={"secret_commands": ["gpg -d"]})
    typed = user("<bash-input>gpg  -d nas.gpg</bash-input>")
    found = events(
        home,
        typed,
        user("<bash-stdout>plum</bash-stdout><bash-stderr></bash-stderr>", parentUuid=typed["uuid"]),
        *tool_use("Bash", "Command running in background with ID: b7f2k9.", command="gpg -d nas.gpg"),
        *tool_use("Read", "plum", file_path="/tmp/tasks/b7f2k9.output"),
        *tool_use("Bash", "a list", command="gpg -k"),
    )
    assert "plum" not in json.dumps(found)
    assert found[-1]["text"] == "a list"


def test_a_result_whose_call_lies_before_the_offset_is_withheld(home):
    call, result = tool_use("Bash", "plum", command="bw get nas")
    file = append(home.base / "t.jsonl", call, result)
    assert said(read(home, file, "--offset", len(as_lines([call])))[:-1]) == [("result", "[output withheld]")]


def test_damaged_lines_are_counted_and_a_half_written_one_is_left_for_later(home):
    odd = [[], 7, record("user", [None]), user("when?", timestamp="soon"), {"payload": None}]
    whole = "\ufeff" + as_lines([user("one"), *odd, assistant("two")]).replace("\n", "\r\n\r\n")
    file = home.write("t.jsonl", whole + as_lines([user("three")])[:40])
    result = home.run("anna-transcript", file)
    *found, end = map(json.loads, result.stdout.splitlines())
    assert said(found) == [("user", "one"), ("assistant", "two")]
    assert (result.returncode, end["offset"]) == (0, len(whole.encode()))
    assert "5 lines" in result.stderr


def test_reading_a_growing_file_in_pieces_gives_each_message_once(home):
    chance = random.Random(6)
    texts = [
        f"{n} " + "".join(chance.choices('aé日🙂\u2028\n"\\', k=chance.randrange(80))) + "."
        for n in range(40)
    ]
    whole = as_lines(chance.choice([user, assistant])(text) for text in texts).encode()
    found, offset = [], 0
    for size in sorted(chance.sample(range(len(whole)), 6)) + [len(whole)] * 4:
        file = home.write("t.jsonl", whole[:size])
        *new, end = read(home, file, "--offset", offset, "--bytes", len(whole) // 4)
        found, offset = found + new, end["offset"]
    assert [event["text"] for event in found] == texts


@pytest.mark.parametrize("words", ["missing.jsonl", "/dev/null --offset 5", "/dev/null --bytes 0"])
def test_bad_arguments_are_refused(home, words):
    assert home.refused("anna-transcript", *words.split()).startswith("anna-transcript: ")


def test_a_restricted_role_reads_no_transcript_outside_the_record(home):
    file = append(home.base / "t.jsonl", user("private"))
    assert "outside the record" in home.refused("anna-transcript", file, env={"ANNA_ROLE": "bot"})
