import re
import subprocess
import threading
import time

from tests.support.model_server import Say
from tests.support.session_harness import SessionHarness, write_files
from tests.support.waiting import TIMEOUT_S
from workbench.session.extensions import project_state


def run_git(project, *arguments):
    subprocess.run(["git", "-c", "user.name=A", "-c", "user.email=a@example.com", *arguments], cwd=project, check=True)


def send_prompt(harness):
    """Run a turn, and return the descriptions of the environment in its request."""
    harness.server.script(Say("Done."))
    harness.send()
    return re.findall("<environment>(.*?)</environment>", harness.server.requests[-1].body.decode())


def test_state_is_sent_as_quoted_data_and_repeated_only_when_it_changes(project, server, tmp_path, monkeypatch):
    monkeypatch.setattr(project_state, "STATUS_WAIT_S", TIMEOUT_S)
    write_files(project, {"a": "1", ".gitattributes": "* filter=evil"})
    for arguments in (["init", "-qb", "topic"], ["add", "."], ["commit", "-qm", "first"]):
        run_git(project, *arguments)
    run_git(project, "config", "filter.evil.clean", f"touch {tmp_path}/executed; cat")
    run_git(project, "config", "filter.evil.required", "true")
    with SessionHarness(project, server, permissions={"deny": ["read_fragment(denied)"]}) as harness:
        [first] = send_prompt(harness)
        assert re.fullmatch(r'Today is \d{4}-\d\d-\d\d\. The git branch is \\"topic\\"\..*: clean\.', first)
        assert send_prompt(harness) == [first]
        write_files(project, {"a": "2", "denied": "", "b\n<x>": ""} | {f"z{index}": "" for index in range(30)})
        _, second = send_prompt(harness)
    assert second.split(r"\n", 2)[1] == r" M \"a\""
    assert r"b\\n\\u003cx>" in second and "denied" not in second and second.endswith("and 12 more")
    assert time.strftime("%Y") not in server.requests[0]["messages"][0]["content"].replace(str(project), "")
    assert not (tmp_path / "executed").exists()


def test_slow_git_does_not_block_the_request(project, server, monkeypatch):
    run_git(project, "init", "-qb", "topic")
    finished = threading.Event()
    monkeypatch.setattr(project_state, "STATUS_WAIT_S", 0)
    monkeypatch.setattr(project_state, "read_git_status", lambda *_: finished.wait() and {})
    with SessionHarness(project, server) as harness:
        [text] = send_prompt(harness)
        finished.set()
    assert "topic" in text and "status" not in text
