import json
import subprocess
from pathlib import Path

import pytest

from tests.support.fake_osmo import TASK_STATUSES
from tests.support.loop_harness import make_write_call
from workbench.core.actions import CallContext
from workbench.core.approval import Decision
from workbench.core.cancellation import CancelToken
from workbench.core.events import CallOutput
from workbench.packs.osmo.runner import JSON_FLAG, OsmoRunner

TRAINING_TEMPLATE = (Path(__file__).parent / "train.yaml").read_text()
QUERY_CALLS = [
    ("pools", {"pool": "a"}, "pool list", {"pool": ["a"], "mode": "free"}),
    ("resources", {"pool": "a", "platform": "h100"}, "resource list", {"pool": ["a"], "platform": ["h100"]}),
    (
        "workflows",
        {"status": "failed", "name_has": "--help"},
        "workflow list",
        {"status": ["FAILED"], "name": "--help"},
    ),
    ("status", {"workflow_id": "w-1"}, "workflow query", {"id": "w-1"}),
    ("events", {"workflow_id": "w-1", "task": "t"}, "workflow events", {"id": "w-1", "task": "t"}),
    ("logs", {"workflow_id": "w-1", "task": "t", "errors": True}, "workflow logs", {"error": True, "n": 200}),
    ("tasks", {"workflow_id": "w-1"}, "task list", {"workflow_id": "w-1", "status": TASK_STATUSES}),
    ("tasks", {"status": "failed"}, "task list", {"status": TASK_STATUSES[6:]}),
    ("apps", {}, "app list", {}),
    ("apps", {"app": "a:2"}, "app spec", {"name": "a:2"}),
    ("data_list", {"url": "s3://b/c", "recursive": True}, "data list", {"no_pager": True, "recursive": True}),
]
MUTATING_CALLS = [
    ("cancel", {"workflow_id": "w-1", "message": "--force"}, "workflow cancel", {"message": "--force"}),
    ("restart", {"workflow_id": "w-1", "pool": "b"}, "workflow restart", {"id": "w-1", "pool": "b"}),
    (
        "exec",
        {"workflow_id": "w", "command": "ls 'a b' | wc", "task": "t"},
        "workflow exec",
        {"entry": r"sh -c 'ls '\''a b'\'' | wc'"},
    ),
    (
        "exec",
        {"workflow_id": "w", "command": "./a.sh", "group": "g"},
        "workflow exec",
        {"group": "g", "entry": "sh -c './a.sh'"},
    ),
    (
        "app_save",
        {"app": "a", "path": "jobs/train.yaml", "description": "d"},
        "app create",
        {"sent": TRAINING_TEMPLATE},
    ),
    ("app_save", {"app": "a", "path": "jobs/train.yaml"}, "app update", {"sent": TRAINING_TEMPLATE}),
    ("app_delete", {"app": "a"}, "app delete", {"all": True}),
    ("upload", {"path": "jobs", "url": "s3://b/c"}, "data upload", {"remote": "s3://b/c"}),
    ("download", {"url": "s3://b/c", "folder": "out", "regex": ".*pt"}, "data download", {"regex": ".*pt"}),
    ("submit", {"path": "jobs/train.yaml", "pool": "p", "dry_run": True}, "workflow submit", {"dry_run": True}),
]


@pytest.fixture
def harness(create_pack_harness, osmo_calls, project):
    (project / "jobs").mkdir()
    (project / "jobs/train.yaml").write_text(TRAINING_TEMPLATE)
    (project / "jobs/prepare.py").write_text("print('ready')\n")
    return create_pack_harness("osmo", {"mode": "auto"})


def test_plan_mode_allows_queries_and_denies_changes(harness, osmo_calls):
    harness.tool_environment.policy.mode = "plan"
    for tool, arguments, command, expected in QUERY_CALLS:
        assert harness.call_tool(f"osmo_{tool}", **arguments).state == "done"
        assert osmo_calls()[-1][0] == command and osmo_calls()[-1][1].items() >= expected.items()
    for tool, arguments, *_ in MUTATING_CALLS:
        assert harness.call_tool(f"osmo_{tool}", **arguments).state == "denied"
    assert not harness.asked and len(osmo_calls()) == len(QUERY_CALLS)


def test_changes_require_approval_even_in_auto_mode(harness, osmo_calls):
    for count, (tool, arguments, command, expected) in enumerate(MUTATING_CALLS, 1):
        assert harness.call_tool(f"osmo_{tool}", **arguments).state == "done"
        assert osmo_calls()[-1][0] == command and osmo_calls()[-1][1].items() >= expected.items()
        assert len(harness.asked) == count


def test_the_fake_osmo_rejects_invalid_commands(osmo_calls, tmp_path):
    for command in ("workflow describe w", "workflow logs w --tail 3"):
        assert subprocess.run([tmp_path / "osmo", *command.split()], capture_output=True).returncode == 2


def test_argument_value_is_never_parsed_as_a_flag_or_path(harness, osmo_calls):
    for value in ("--help", "-f", "../token", "a b", ""):
        assert harness.call_tool("osmo_cancel", workflow_id=value).state == "failed"
        assert harness.call_tool("osmo_data_list", url=value).state == "failed"
    assert not osmo_calls() and not harness.asked


def test_a_result_has_its_command_code_and_json_despite_warnings(osmo_calls, project):
    osmo, context = OsmoRunner(project), CallContext(CancelToken(), print)
    result = osmo.run(["profile", "list", JSON_FLAG], context)
    assert (result.status, result.return_code, result.command[:3]) == ("success", 0, ["osmo", "profile", "list"])
    assert result.data["profile"]["pool"] == "shared" and json.loads(result.text) == result.data
    result = osmo.run(["pool", "list", "--nonsense"], context)
    assert (result.status, result.return_code) == ("error", 2) and "unrecognized arguments" in result.text


def test_submit_previews_pool_gpus_and_graph_and_sends_the_previewed_workflow(harness, osmo_calls, project):
    def modify_files_and_approve(approval):
        (project / "jobs/train.yaml").write_text(TRAINING_TEMPLATE.replace("gpus: 4", "gpus: 64"))
        (project / "jobs/prepare.py").write_text("changed")
        return Decision(approved=True)

    harness.answer = modify_files_and_approve
    assert (
        "grasp-1"
        in harness.call_tool("osmo_submit", path="jobs/train.yaml", values={"nodes": "3", "tag": "1.10"}).result
    )
    for expected_text in (
        "shared, at NORMAL",
        "12 GPUs in 4 tasks",
        "lead · after prepare",
        "jobs/prepare.py",
        "trainer:1.10",
    ):
        assert expected_text in harness.asked[0].subject
    parsed_arguments = osmo_calls()[-1][1]
    assert parsed_arguments["pool"] == "shared" and parsed_arguments["sent"]["resources"]["trainer"]["gpu"] == 4
    assert parsed_arguments["sent"]["groups"][0]["tasks"][0]["files"][0]["contents"] == "print('ready')\n"


def test_submit_includes_an_edit_from_the_same_reply(harness, osmo_calls):
    new_file = make_write_call("jobs/new.yaml", TRAINING_TEMPLATE.replace("grasp", "fresh"))
    assert "fresh-1" in harness.call_tool("osmo_submit", new_file, path="jobs/new.yaml", pool="p").result


@pytest.mark.parametrize(
    (
        "old_text",
        "new_text",
        "expected_text",
    ),
    [
        ("image: python", "imge: python", "train.yaml:12"),
        ("localpath: prepare.py", "localpath: ../.env", "may hold secrets"),
        ("localpath: prepare.py", "localpath: ../../osmo.log", "outside the workspace"),
        ("{{ tag }}", "{{ '{{ 1 }}' }}", "still contains Jinja"),
    ],
)
def test_an_invalid_workflow_is_rejected_before_approval(
    harness, osmo_calls, project, old_text, new_text, expected_text
):
    (project / ".env").write_text("KEY=1")
    (project / "jobs/train.yaml").write_text(TRAINING_TEMPLATE.replace(old_text, new_text))
    assert expected_text in harness.call_tool("osmo_submit", path="jobs/train.yaml", pool="p").result
    assert not harness.asked and not osmo_calls()


def test_secrets_and_outside_files_are_not_rendered_or_uploaded(harness, project, tmp_path):
    (project / "jobs/.env").write_text("KEY=1")
    (project / "data").mkdir()
    (project / "data/link").symlink_to(tmp_path / "osmo.log")
    assert "secrets" in harness.call_tool("osmo_render", path="jobs/.env").result
    assert "secrets" in harness.call_tool("osmo_upload", path="jobs", url="s3://b").result
    assert "outside" in harness.call_tool("osmo_upload", path="data", url="s3://b").result
    assert not harness.asked


def test_upload_aborts_if_files_are_added_after_the_preview(harness, osmo_calls, project):
    harness.answer = lambda _: (project / "jobs/late").touch() or Decision(approved=True)
    assert "changed after it was shown" in harness.call_tool("osmo_upload", path="jobs", url="s3://b").result
    assert "jobs/prepare.py" in harness.asked[0].subject and not osmo_calls()


def test_download_never_overwrites_and_deletes_protected_files(harness, project):
    for directory in ("jobs", ".", "..", ".git/hooks", ".omd/skills"):
        assert harness.call_tool("osmo_download", url="s3://b", folder=directory).state == "failed"
    assert "out/.git/config" in harness.call_tool("osmo_download", url="s3://b", folder="out").result
    assert [path.name for path in (project / "out").rglob("*") if path.is_file()] == ["model.pt"]


def test_live_logs_are_shown_without_tokens_and_can_be_cancelled(harness, monkeypatch):
    monkeypatch.setenv("FAKE_OSMO_SAYS", "eyJhbGciOiJI.eyJzdWIiOiIx.c2ln refresh_token: abcdefgh12345678abcd")
    harness.on_event = lambda event: (
        isinstance(event, CallOutput) and "refresh" in event.text and harness.cancel.cancel()
    )
    assert harness.call_tool("osmo_logs", workflow_id="running-1", wait_s=500).state == "cancelled"
    live_output = "".join(event.text for event in harness.filter_events(CallOutput))
    assert "epoch 1" in live_output and live_output.count("[hidden token]") == 2 and "eyJ" not in live_output


def test_a_timeout_while_following_logs_is_not_an_error(harness):
    event = harness.call_tool("osmo_logs", workflow_id="running-1", wait_s=1)
    assert event.state == "done" and "Stopped after 1 s" in event.result


@pytest.mark.parametrize(
    ("variable", "value", "expected_text"),
    [
        ("OMD_OSMO_BIN", "/absent/osmo", "Install the OSMO client"),
        ("FAKE_OSMO_STATE", "logged-out", "osmo login URL"),
        ("FAKE_OSMO_STATE", "no-pool", "osmo profile set pool"),
    ],
)
def test_the_doctor_tool_suggests_a_fix(harness, monkeypatch, variable, value, expected_text):
    monkeypatch.setenv(variable, value)
    assert expected_text in harness.call_tool("osmo_doctor").result


def test_the_cookbook_is_read_from_a_checkout(harness, tmp_path, monkeypatch):
    (tmp_path / "OSMO/cookbook/arms").mkdir(parents=True)
    (tmp_path / "OSMO/cookbook/arms/grasp.yaml").write_text(TRAINING_TEMPLATE)
    monkeypatch.setenv("OMD_OSMO_COOKBOOK", str(tmp_path / "OSMO"))
    assert harness.call_tool("osmo_cookbook").result == "arms/grasp.yaml"
    assert harness.call_tool("osmo_cookbook", file="arms/grasp.yaml").result == TRAINING_TEMPLATE
    assert harness.call_tool("osmo_cookbook", file="../../osmo.log").state == "failed" and not harness.asked


def test_fetching_the_cookbook_from_github_requires_approval(harness, vendors, monkeypatch):
    pages = {
        "/git/trees/HEAD:cookbook?recursive=1": {"tree": [{"path": "arms"}, {"path": "arms/grasp.yaml"}]},
        "/contents/cookbook/arms/grasp.yaml": TRAINING_TEMPLATE.encode(),
    }
    vendors.handle_request = lambda method, path, *_: (200, pages[path]) if path in pages else (404, {})
    monkeypatch.setenv("OMD_OSMO_COOKBOOK", vendors.url)
    assert harness.call_tool("osmo_cookbook").result == "arms/grasp.yaml"
    assert harness.call_tool("osmo_cookbook", file="arms/grasp.yaml").result == TRAINING_TEMPLATE
    assert "has no legs.yaml" in harness.call_tool("osmo_cookbook", file="legs.yaml").result
    assert [approval.kind for approval in harness.asked] == ["fetch"] * 3
