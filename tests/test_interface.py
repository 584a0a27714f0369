"""Tests of the public names and formats that scripts rely on, in the command line and the library."""

import csv
import inspect
import json
import os
import subprocess

import pydantic
import pytest

from tests.support.loop_harness import make_command_call, make_read_call, make_write_call
from tests.support.model_server import Say, Status
from tests.support.settings import write_settings
from tests.support.terminal_harness import COMMAND, TerminalHarness
from workbench import Agent, Client, Model, SkillRegistry, SkillRouter, Tool, make_file_tools
from workbench.cli.arguments import split_subcommand
from workbench.workspace.sandbox.sandbox import probe_sandbox

RESULT = {"type", "subtype", "is_error", "result", "session_id", "model", "num_turns", "tool_calls", "usage"}
RESULT |= {"total_cost_usd", "stop_reason"}
PROVIDERS = "claude openai gemini bedrock ollama xai mistral perplexity azure vertex openrouter digitalocean cohere"
JSON = ("--output-format", "json")


@pytest.fixture
def run_omd(project):
    def run_omd(*arguments, status=0, cwd=project, **variables):
        options = {"env": os.environ | variables, "input": "", "capture_output": True, "text": True, "timeout": 120}
        process = subprocess.run([*COMMAND, *arguments], cwd=cwd, **options)
        assert process.returncode == status, process.stdout + process.stderr
        return process.stdout

    return run_omd


@pytest.fixture
def model(server):
    server.default = Say("Done.")
    return "--base-url", server.url, "--model", "mock"


def write_skill(directory, name):
    (directory / name).mkdir(parents=True)
    (directory / name / "SKILL.md").write_text(f"---\nname: {name}\ndescription: Brew tea.\n---\nWarm the pot.")


@pytest.mark.parametrize(
    ("line", "command", "rest"),
    [
        ("skills list", "skills", "list"),
        ("-C skills usage --json", "usage", "-C skills --json"),
        ("-Cshop undo", "undo", "-Cshop"),
        ("--mode edits -c compare go --with a", "compare", "--mode edits -c go --with a"),
        ("mcp add db -- docker run -p 5432", "mcp", "add db -- docker run -p 5432"),
        *((line, None, line) for line in ["usage -p", "-cp usage", "--resume models", "--skill osmo", "fix the usage"]),
        ("-- undo", None, "-- undo"),
    ],
)
def test_a_subcommand_is_distinguished_from_a_prompt_and_a_flag_value(line, command, rest):
    assert split_subcommand(line.split()) == (command, rest.split())


def test_a_result_has_the_same_fields_on_success_and_on_failure(run_omd, model, server):
    server.script(Say(calls=[make_read_call("a.py")]), Status(401))
    failure = json.loads(run_omd("-p", "go", *model, *JSON, status=1))
    success = json.loads(run_omd(*JSON, *model, "-p", "go"))
    assert (success.keys(), failure.keys()) == (RESULT, RESULT | {"error"})
    assert (success["subtype"], success["stop_reason"], failure["subtype"]) == ("success", "end_turn", "error")
    assert success["usage"].keys() == {"input_tokens", "output_tokens", "total_cost_usd"}
    assert [call.keys() for call in failure["tool_calls"]] == [{"name", "arguments", "error"}]


def test_last_allowed_request_disables_tool_calls(run_omd, model, server):
    server.script(Say(calls=[make_read_call("a.py")]))
    assert run_omd("-p", "go", "--max-turns", "2", *model) == "Done.\n"
    assert [request.get("tool_choice") == "none" for request in server.requests] == [False, True]


def test_resume_accepts_an_id_and_defaults_to_the_latest_conversation(run_omd, model, server):
    first, second = (json.loads(run_omd("-p", prompt, *model, *JSON))["session_id"] for prompt in ("one", "two"))
    assert json.loads(run_omd("--resume", "-p", "three", *model, *JSON))["session_id"] == second
    assert json.loads(run_omd("-p", "four", "--resume", first, *model, *JSON))["session_id"] == first
    listed = json.loads(run_omd("conversations", "list", "--json"))["conversations"]
    assert [(saved["id"], saved["title"]) for saved in listed] == [(first, "one"), (second, "two")]
    assert json.loads(run_omd("usage", "--json"))["total"]["requests"] == 4
    assert [row["requests"] for row in csv.DictReader(run_omd("usage", "--csv").splitlines())] == ["4"]


@pytest.mark.parametrize(
    ("mode", "expected_indexes"), [("plan", [0, 1]), ("ask", [0, 1]), ("edits", [0, 1, 2]), ("auto", [0, 1, 2])]
)
def test_headless_denies_actions_that_the_mode_does_not_allow(run_omd, model, server, project, mode, expected_indexes):
    (project / "a").touch()
    (project.parent / "outside").touch()
    unconfined = [
        make_read_call("../outside"),
        make_write_call("../outside", "x"),
        ("http_request", {"url": f"{server.url}/models"}),
    ]
    commands = [make_command_call("touch m")]
    has_trials = probe_sandbox(project).supports_trials
    if has_trials and mode != "ask":  # in ask mode its change needs a review
        expected_indexes = [*expected_indexes, 6]
    server.script(
        Say(calls=[make_read_call("a"), make_command_call("ls"), make_write_call("b", "b"), *unconfined, *commands])
    )
    calls = json.loads(run_omd("-p", "go", "--mode", mode, *model, *JSON))["tool_calls"]
    assert [index for index, call in enumerate(calls) if not call["error"]] == expected_indexes
    assert (project / "m").exists() == (has_trials and mode in ("edits", "auto"))
    tool_results = [message["content"] for message in server.requests[-1]["messages"] if message["role"] == "tool"]
    assert all(call["error"] in text for call, text in zip(calls, tool_results, strict=True) if call["error"])


def test_the_tools_have_their_parameters_and_defaults(run_omd, model, server):
    expected_signatures = {
        "read_fragment": lambda path, offset=1, limit=None: ...,
        "read_lines": lambda path, start, end: ...,
        "insert_lines": lambda path, line, content: ...,
        "delete_lines": lambda path, start, end: ...,
        "edit_file": lambda path, old_text, new_text, replace_all=False: ...,
        "write_file": lambda path, content: ...,
        "find_files": lambda pattern, path=".": ...,
        "search_text": lambda pattern, path=".", glob=None: ...,
        "run_command": lambda command, timeout_s=120, background=False: ...,
        "http_request": lambda url, method="GET", headers=None, body=None: ...,
        "list_skills": lambda: ...,
        "load_skill": lambda name: ...,
    }
    run_omd("-p", "go", *model, "--tools", ",".join(expected_signatures))
    schemas = {tool["function"]["name"]: tool["function"]["parameters"] for tool in server.requests[0]["tools"]}
    for name, function in expected_signatures.items():
        parameters, schema = inspect.signature(function).parameters.values(), schemas[name]
        assert schema.get("required", []) == [
            parameter.name for parameter in parameters if parameter.default is parameter.empty
        ]
        for parameter in parameters:
            expected_default = parameter.default or parameter.empty  # a schema omits an empty default
            assert schema["properties"][parameter.name].get("default", parameter.empty) == expected_default


def test_precedence_is_flags_then_environment_then_project_then_user(run_omd, server, project):
    server.default = Say("Done.")
    run_omd("config", "set-provider", "lab", "--base-url", server.url, "--model", "users")
    run_omd("-p", "go")
    write_settings("providers: {lab: {model: projects}}", project)
    run_omd("trust")
    run_omd("-p", "go")
    run_omd("-p", "go", OMD_LAB_MODEL="environments")
    run_omd("-p", "go", "--model", "flags", OMD_LAB_MODEL="environments")
    assert [request["model"] for request in server.requests] == ["users", "projects", "environments", "flags"]


def test_environment_variables_configure_a_model_and_keys_are_never_saved(run_omd, server, home):
    server.default, server.key = Say("Done."), "dummy-key-123"
    run_omd("-p", "go", MODEL_NAME="one", MODEL_URL=f"{server.url}/chat/completions", MODEL_API_TOKEN=server.key)
    variables = {"OMD_MISTRAL_BASE_URL": server.url, "OMD_MISTRAL_MODEL": "two", "OMD_MISTRAL_API_KEY": server.key}
    run_omd("-p", "go", OMD_DEFAULT_PROVIDER="mistral", MISTRAL_API_KEY="overridden", **variables)
    assert [request["model"] for request in server.requests] == ["one", "two"]
    assert not any(server.key.encode() in file.read_bytes() for file in home.rglob("*") if file.is_file())


def test_every_provider_is_listed(run_omd):
    names = {provider["name"] for provider in json.loads(run_omd("providers", "--json"))["providers"]}
    assert names >= {*PROVIDERS.split(), "llamacpp", "lmstudio"}


def test_skills_are_listed_from_another_directory_and_from_the_skills_path(run_omd, project, tmp_path):
    write_skill(project / ".omd/skills", "near")
    write_skill(tmp_path / "a", "far")
    write_skill(tmp_path / "b", "broken")
    (tmp_path / "b/broken/SKILL.md").write_text("")
    run_omd("skills", "disable", "near", "-C", project, cwd=tmp_path)
    path = os.pathsep.join(str(tmp_path / name) for name in "ab")
    listed = json.loads(run_omd("-C", project, "skills", "list", "--json", cwd=tmp_path, OMD_SKILLS_PATH=path))
    assert {("near", False), ("far", True)} <= {(skill["name"], skill["enabled"]) for skill in listed["skills"]}
    assert all(skill.keys() >= {"name", "description", "path", "source", "enabled"} for skill in listed["skills"])
    assert [problem.keys() >= {"path", "reason"} for problem in listed["problems"]] == [True]


def test_compare_accepts_run_flags_in_any_order_and_reports_each_run(run_omd, model, server):
    id = json.loads(run_omd("-p", "earlier", *model, *JSON))["session_id"]
    specs = ["openai/maker/a+debugger", "openai/b"]
    report = json.loads(run_omd(*JSON, *model, "compare", "--with", specs[0], "go", "--with", specs[1], "--resume", id))
    assert (report.keys(), report["type"], report["applied"]) == ({"type", "runs", "applied"}, "comparison", None)
    assert [entry["spec"] for entry in report["runs"]] == specs
    assert report["runs"][0].keys() >= RESULT | {"spec", "files_changed", "diff", "check_passed", "seconds"}
    assert {request["model"] for request in server.requests[1:] if "earlier" in str(request)} == {"maker/a", "b"}


def test_terminal_output_keeps_unicode_spaces_and_joiners_and_escapes_control_characters(model, server, project):
    server.script(Say("10\u202fkm\xa0👩\u200d👧 \x1b[2J"))
    with TerminalHarness("-p", "go", *model, cwd=project) as terminal:
        assert terminal.wait_for_exit() == 0
        assert terminal.output.decode().strip() == "10\u202fkm\xa0👩\u200d👧 \\x1b[2J"


def test_an_interactive_subcommand_works_with_stdin_closed(project):
    process = subprocess.run(["sh", "-c", '"$@" <&-', "sh", *COMMAND, "trust"], cwd=project, capture_output=True)
    assert (process.returncode, process.stderr) == (0, b"")


def test_the_library_routes_a_skill_and_uses_tools(server, project, monkeypatch):
    def search(query: str) -> str:
        """Search the shop."""
        return f"Found {query}."

    def select_reply(request):
        if not request.get("tools"):
            return Say('{"skills": ["tea"]}')
        process = request["messages"][-1]["role"] == "tool"
        return Say("Done.") if process else Say(calls=[("search", {"query": "tea"}), make_write_call("a.txt", "tea")])

    server.default = select_reply
    monkeypatch.chdir(project.parent)
    write_skill(project.parent / "my-skills", "tea")
    client = Client(Model(name="mock", url=server.url, api_token="dummy-key"))
    tools = [Tool.from_callable(search), *make_file_tools(workspace_root="project")]
    skills, router = SkillRegistry(dirs=["my-skills"]), SkillRouter(client, max_skills=2)
    agent = Agent(client, tools=tools, skills=skills, skill_router=router)
    new_messages = agent.run(messages=[{"role": "user", "content": "Brew some tea"}], attempts_limit=10)
    assert [message["content"] for message in new_messages[-3::2]] == ["Found tea.", "Done."]
    assert "Warm the pot." in str(server.requests[-1])
    assert (project / "a.txt").read_text() == "tea"
    assert issubclass(Model, pydantic.BaseModel) and issubclass(Tool, pydantic.BaseModel)
