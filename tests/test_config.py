import json

import pytest

from support.home import ROOT


def test_a_value_is_printed_in_its_plain_form(home):
    assert home.ok("anna-config", "paths.record") == f"{home.path}/anna-record\n"
    assert home.ok("anna-config", "relay.brain_port") == "8791\n"
    assert home.ok("anna-config", "bot.enabled") == "false\n"
    assert home.ok("anna-config", "models.brain") == "\n"
    assert json.loads(home.ok("anna-config", "drafts.secret_commands"))[0] == "bw"
    assert json.loads(home.ok("anna-config", "runs"))["morning"] == "04:00"


def test_the_users_settings_lie_over_the_defaults(home):
    home.configure(anna={"user": "Sam"}, garden={"valve": 3})
    merged = json.loads(home.ok("anna-config", "--dump"))
    assert merged["anna"].items() >= {"name": "Anna", "user": "Sam", "timezone": "UTC"}.items()
    assert merged["garden"] == {"valve": 3}


def test_path_names_the_file_in_use(home):
    assert home.ok("anna-config", "--path") == f"{home.config_file} (missing: defaults only)\n"
    other = home.write("other.toml", "")
    assert home.ok("anna-config", "--path", env={"ANNA_CONFIG": str(other)}) == f"{other}\n"


@pytest.mark.parametrize("args", [[], ["no.such"], ["anna.name.more"], ["--dump", "--path"]])
def test_wrong_usage_exits_2(home, args):
    assert home.run("anna-config", *args).returncode == 2


def test_a_file_saved_on_windows_reads_the_same(home):
    home.write(home.config_file, '\ufeff[anna]\r\n\r\nuser = "Zoë"\r\n')
    assert home.ok("anna-config", "anna.user") == "Zoë\n"


def test_an_edit_of_the_same_size_is_seen_at_once(home):
    for name in "Ann", "Bea":
        home.configure(anna={"user": name})
        assert home.ok("anna-config", "anna.user") == f"{name}\n"


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        ('[anna]\nuser = "Sam\n', 2, "Illegal character"),
        ('[anna]\nuser = "Sam', 2, "Unterminated"),
        ('[anna]\n# timezon = 1\ntimezon = "UTC"\n', 3, "did you mean anna.timezone?"),
        ('[anna]\ntimezone = "Mars/Base"\n', 2, "time zone"),
        ("[Bot]\nenabled = true\n", 1, "did you mean [bot]?"),
        ('[relay]\nenabled = true\n\n[bot]\nenabled = "yes"\n', 5, "same type"),
        ('[runs]\nmorning = "4am"\n', 2, "04:30"),
        ('runs.morning = "25:00"\n', 1, "04:30"),
        ('timezone = "UTC"\n', 1, "inside a [table]"),
        ('[bot]\nallow_from = ["@sam"]\n', 2, "numeric"),
    ],
)
def test_a_typo_is_refused_with_its_file_and_line(home, text, line, cause):
    home.write(home.config_file, text)
    refusal = home.refused("anna-config", "anna.user")
    assert str(home.config_file) in refusal
    assert f"line {line}" in refusal
    assert cause in refusal


def test_a_hook_goes_on_with_the_last_good_settings_and_tells_the_user_once(home, telegram):
    home.configure(anna={"user": "Sam"})
    home.ok("anna-config", "anna.user")
    home.write(home.config_file, "[anna\n")
    for prompt in "one", "two":
        home.hook("anna-stream", "hook", hook_event_name="UserPromptSubmit", prompt=prompt)
    assert [entry["text"] for entry in home.stream() if entry["from"] == "session"] == [
        "Sam: one",
        "Sam: two",
    ]
    assert len(telegram.texts) == 1
    assert "anna.toml" in telegram.texts[0]


def test_the_helper_offers_its_names_and_imports_with_a_bad_config(home):
    home.write(home.config_file, "[anna\n")
    code = (
        "from anna_cfg import CFG, get, path, TZ, USER, NAME, STATE, RECORD, redact;"
        "print(CFG['day']['screen'], get('no.such', 7), path('paths.bin').name, TZ, USER, NAME, RECORD.name)"
    )
    assert home.ok("python3", "-c", code, cwd=ROOT / "lib") == "anna 7 bin UTC you Anna anna-record\n"


def test_a_script_finds_the_helper_through_a_symlink(home):
    (home.path / "linked").symlink_to(ROOT / "bin/anna-config")
    assert home.ok(home.path / "linked", "anna.name") == "Anna\n"
