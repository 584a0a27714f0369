"""Secrets reach neither the provider, the database nor an export, and an edit never loses one."""

import json
import re
import subprocess

import pytest

from tests.support.loop_harness import make_command_call, make_edit_call, make_read_call, make_write_call
from tests.support.model_server import Say
from tests.support.secrets import AWS_SECRET, GITHUB_TOKEN, OPENAI_KEY, PRIVATE_KEY, PRIVATE_KEY_LINES
from tests.support.session_harness import SessionHarness, write_files
from tests.support.settings import write_settings
from tests.support.terminal_harness import COMMAND
from workbench import Agent, Client, make_file_tools
from workbench.core.approval import Decision
from workbench.core.events import ContextAdded

DATABASE_PASSWORD = "tr0ub4dor-and-3"
WEAK_PASSWORD = "swordfish"
FRAGMENTS = [AWS_SECRET, GITHUB_TOKEN, OPENAI_KEY, *PRIVATE_KEY_LINES]
FRAGMENTS = [*(part for value in FRAGMENTS for part in (value[:14], value[-14:])), DATABASE_PASSWORD, WEAK_PASSWORD]
VARIABLES = f'datadog_key = "{AWS_SECRET}"\ndb_password = "{WEAK_PASSWORD}"\n'
CONFIG = f'DEBUG = True\nKEY = "{OPENAI_KEY}"\nTOKEN = "{GITHUB_TOKEN}"\n'


def find_placeholders(text):
    return re.findall(r"\[redacted:\w+\]", text)


def assert_no_leak(server, home, *texts):
    database = b"".join(path.read_bytes() for path in (home / "omd/data").glob("omd.db*")).decode("latin-1")
    sent = json.dumps(server.requests)
    assert find_placeholders(sent)
    assert [fragment for fragment in FRAGMENTS if any(fragment in text for text in (sent, database, *texts))] == []


def run_cli(project, *arguments, piped=""):
    result = subprocess.run([*COMMAND, *arguments], cwd=project, input=piped, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout


def run_headless(project, server, *arguments, piped=""):
    return run_cli(project, "--base-url", server.url, "--model", "mock", "-p", *arguments, piped=piped)


@pytest.mark.parametrize("mode", ["ask", "auto"])
def test_secret_variables_are_hidden_from_every_tool_and_commands_still_get_them(
    project, server, home, monkeypatch, mode
):
    monkeypatch.setenv("GITHUB_TOKEN", GITHUB_TOKEN)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", AWS_SECRET)
    monkeypatch.setenv("DATABASE_URL", f"postgres://app:{DATABASE_PASSWORD}@db/app")
    monkeypatch.setenv("SMTP_PASSWORD", WEAK_PASSWORD)
    write_settings("sandbox: {pass_env: [GITHUB_TOKEN, AWS_SECRET_ACCESS_KEY, DATABASE_URL, SMTP_PASSWORD]}")
    write_files(project, {"app.log": f"login with {AWS_SECRET} and {DATABASE_PASSWORD}\n"})
    with SessionHarness(project, server, mode=mode) as harness:
        variables, log, _ = harness.run_tool_calls(
            [make_command_call("env; export -p"), make_read_call("app.log")], [("search_text", {"pattern": "login"})]
        )
    assert "LANG=C.UTF-8" in variables and re.search(r"DATABASE_URL=postgres://app:\[redacted:\w+\]@db/app", variables)
    assert len(set(find_placeholders(log))) == 2
    assert_no_leak(server, home)


def test_well_known_formats_are_hidden_in_any_file_and_in_git_history(project, server, home):
    write_files(project, {"removed.py": CONFIG})
    git = "git -c user.name=t -c user.email=t@example.com"
    script = f"git init -q && git add . && {git} commit -qm add && git rm -q removed.py && {git} commit -qm remove"
    subprocess.run(script, shell=True, cwd=project, check=True)
    write_files(project, {"config.py": CONFIG, "terraform.tfvars": VARIABLES, "deploy_key": PRIVATE_KEY})
    with SessionHarness(project, server, mode="plan") as harness:
        results = harness.run_tool_calls(
            [
                make_read_call("config.py"),
                make_read_call("terraform.tfvars"),
                make_read_call("deploy_key"),
                make_command_call("git log -p"),
            ]
        )
    assert all(map(find_placeholders, results))
    assert_no_leak(server, home)


@pytest.mark.parametrize(
    "call",
    [
        ("read_lines", {"path": "deploy_key", "start": 3, "end": 4}),
        ("search_text", {"pattern": "^[A-Za-z0-9]+$"}),
        make_command_call("grep -rni '[a-z]' . | sed -n '/key:[34]:/p'"),
        make_read_call("bundle.js"),
        ("search_text", {"pattern": "short"}),
        make_edit_call("short.js", "short" + " " * 290 + "other", "x"),
    ],
    ids=["read", "search", "command", "long line", "long match", "failed edit"],
)
def test_a_part_of_a_secret_is_hidden_too(project, server, home, call):
    lines = {
        "bundle.js": " " * 1982 + GITHUB_TOKEN,
        "short.js": f"short{' ' * 215}{GITHUB_TOKEN}{' ' * 20}{OPENAI_KEY}",
    }
    write_files(project, {"deploy_key": PRIVATE_KEY, **lines})
    with SessionHarness(project, server) as harness:
        harness.run_tool_calls([call])
    assert_no_leak(server, home)


def test_values_from_secret_files_are_hidden_wherever_they_occur(project, server, home):
    settings = f"PORT=8000\r\nSMTP_PASSWORD={WEAK_PASSWORD}\r\nDB_PASS='{DATABASE_PASSWORD}' # a\r\nS={AWS_SECRET}\r\n"
    write_files(project, {"apps/web/.env": settings.encode("utf-16"), "app.log": f"{DATABASE_PASSWORD} {AWS_SECRET}"})
    with SessionHarness(project, server) as harness:
        _, content = harness.run_tool_calls([make_read_call("app.log")], [make_read_call("apps/web/.env")])
    assert "1|PORT=8000" in content
    assert_no_leak(server, home)


def test_prompts_piped_input_instructions_and_mentions_are_covered_and_so_are_exports(project, server, home):
    write_files(project, {"AGENTS.md": f"Deploy with {PRIVATE_KEY}", "config.py": CONFIG, ".env": f"S={AWS_SECRET}"})
    server.default = Say("Done.")
    prompt = f"review the code in @config.py with postgres://app:{DATABASE_PASSWORD}@db"
    output = run_headless(project, server, prompt, "--output-format", "json", piped=f"the log has {AWS_SECRET}")
    exports = [
        run_cli(project, "conversations", "export", json.loads(output)["session_id"], "--format", format)
        for format in ("md", "json", "html")
    ]
    assert all(map(find_placeholders, exports))
    assert_no_leak(server, home, *exports)


def test_the_library_hides_secrets_in_its_messages_and_tool_results(project, server, home):
    write_files(project, {"config.py": CONFIG, ".env": f"S={AWS_SECRET}", "app.log": AWS_SECRET})
    server.script(Say(calls=[make_read_call("config.py"), make_read_call("app.log")]), Say("Done."))
    messages = [{"role": role, "content": f"use {GITHUB_TOKEN}"} for role in ("system", "user", "assistant", "user")]
    with Client(server.model()) as client:
        Agent(client, make_file_tools(project)).run(messages)
    assert_no_leak(server, home)


def test_edits_that_quote_placeholders_keep_the_real_values_and_undo_restores_them(project, server, home):
    write_files(project, {"config.py": CONFIG, "deploy_key": PRIVATE_KEY})
    with SessionHarness(project, server) as harness:
        config, key_file = (
            re.sub(r"(?m)^\d+\|", "", text) + "\n"
            for text in harness.run_tool_calls([make_read_call("config.py")], [make_read_call("deploy_key")])
        )
        key, token = find_placeholders(config)
        harness.run_tool_calls(
            [
                make_write_call("config.py", config.replace("True", "False")),
                make_write_call("deploy_key", key_file + "# note\n"),
            ],
            [
                make_edit_call("config.py", f'KEY = "{key}"\n', ""),
                make_edit_call("config.py", f'"{token}"', f'("{token}", "{key}")'),
            ],
        )
        assert (project / "config.py").read_text() == f'DEBUG = False\nTOKEN = ("{GITHUB_TOKEN}", "{OPENAI_KEY}")\n'
        assert (project / "deploy_key").read_text() == PRIVATE_KEY + "# note\n"
        harness.undo()
    assert (project / "config.py").read_text() == CONFIG
    assert_no_leak(server, home)


def test_a_dummy_provider_key_is_neither_hidden_nor_lost(project, server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "lm-studio")
    write_files(project, {"client.py": 'api_key="lm-studio"\n'})
    with SessionHarness(project, server) as harness:
        assert harness.run_tool_calls([make_read_call("client.py")]) == ['1|api_key="lm-studio"']


def test_a_replacement_never_matches_inside_a_redacted_secret(project, server):
    write_files(project, {"config.py": f'proj = "{OPENAI_KEY}"\n'})
    with SessionHarness(project, server) as harness:
        arguments = {"path": "config.py", "old_text": "proj", "new_text": "name", "replace_all": True}
        harness.run_tool_calls([make_read_call("config.py")], [("edit_file", arguments)])
    assert (project / "config.py").read_text() == f'name = "{OPENAI_KEY}"\n'


def test_a_placeholder_is_refused_anywhere_but_in_its_own_file(project, server):
    write_files(project, {"config.py": CONFIG})
    with SessionHarness(project, server) as harness:
        key, _ = find_placeholders(harness.run_tool_calls([make_read_call("config.py")])[0])
        results = harness.run_tool_calls(
            [
                make_write_call("copy.py", f"KEY = '{key}'"),
                make_write_call(f"{key}.txt", "x"),
                make_edit_call("config.py", "True", "[redacted:0123456789ab]"),
                make_edit_call("config.py", "True", key.strip("[]")),
                make_edit_call("config.py", key, "[redacted:…]"),
                make_command_call(f"echo '{key}' > copy.py"),
                ("http_request", {"url": f"{server.url}?key={key.replace(':', '%3A')}"}),
                ("http_request", {"url": server.url, "headers": {"Authorization": key}}),
            ]
        )
    assert all(result.startswith("Not run") and "placeholder" in result for result in results)
    assert [path.name for path in project.iterdir()] == ["config.py"] and (project / "config.py").read_text() == CONFIG


def test_a_placeholder_still_works_after_a_resume_in_another_process_unless_the_secret_changed(project, server):
    write_files(project, {"config.py": CONFIG})
    server.script(Say(calls=[make_read_call("config.py")]), Say("Done."))
    run_headless(project, server, "read it")
    key, token = find_placeholders(server.requests[-1]["messages"][-1]["content"])
    write_files(project, {"config.py": CONFIG.replace(GITHUB_TOKEN, "rotated")})
    calls = [
        make_edit_call("config.py", f'KEY = "{key}"', f'NAME = "{key}"'),
        make_edit_call("config.py", "rotated", token),
    ]
    server.script(Say(calls=calls), Say("Done."))
    run_headless(project, server, "rename it", "--no-skill-router", "-c", "--mode", "edits")
    assert (project / "config.py").read_text() == f'DEBUG = True\nNAME = "{OPENAI_KEY}"\nTOKEN = "rotated"\n'


def test_the_review_shows_the_real_bytes_and_an_amended_hunk_is_redacted_for_the_model(project, server, home):
    write_files(project, {"config.py": CONFIG})
    with SessionHarness(project, server, mode="ask") as harness:

        def amend_hunk(approval):
            [hunk] = approval.diffs[0].hunks
            return Decision(True, choices={"config.py": (hunk.new_text.replace("False", "None"),)})

        harness.answer = amend_hunk
        harness.run_tool_calls([make_read_call("config.py")], [make_edit_call("config.py", "True", "False")])
    assert (project / "config.py").read_text() == CONFIG.replace("True", "None")
    assert_no_leak(server, home)


def test_a_secret_that_an_earlier_release_saved_is_not_sent_again(project, server, home, database):
    with SessionHarness(project, server) as harness:
        harness.run_tool_calls()
        harness.session.conversation.add_event(ContextAdded("Attached", "VALUE"))
        conversation_id = harness.session.conversation.id
    with database.transaction() as connection:
        connection.execute("UPDATE events SET body = replace(body, 'VALUE', ?)", [GITHUB_TOKEN])
    with SessionHarness(project, server, resume=conversation_id) as harness:
        harness.run_tool_calls()
        assert find_placeholders(harness.last_request) and GITHUB_TOKEN not in harness.last_request
