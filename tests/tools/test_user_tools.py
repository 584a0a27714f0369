import re
from pathlib import Path

from tests.support.model_server import Say
from tests.support.waiting import wait_until
from tests.tools.mcp.support import McpHarness
from workbench.config.project_files import get_user_tools_directory
from workbench.session.extensions.user_tools import UserToolsExtension

pytest_plugins = ["tests.support.subcommands"]
PRINTING_TOOLS_SOURCE = '''
import os, time
from os.path import join
print("loading")

def shout(text: str, times: int = 1) -> str:
    """Say it louder."""
    print("from print")
    os.system("echo from a child")
    return text.upper() * times + os.environ.get("OPENAI_API_KEY", "")

def divide(by: int) -> float:
    return 1 / by

def hang():
    open("hanging", "w").close()
    time.sleep(300)

def _helper(): ...
'''


def write_tools(directory, **files):
    directory.mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        (directory / f"{name}.py").write_text(text, "utf-8-sig", newline="\r\n")


def list_user_tool_names(harness):
    return [tool.name for tool in harness.session.get_extension(UserToolsExtension).get_tools()]


def test_public_functions_are_tools_without_access_to_the_terminal_or_keys(project, server, capfd, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "provider-key-123456")
    write_tools(get_user_tools_directory(), loud=PRINTING_TOOLS_SOURCE)
    (project / "msgspec.py").write_text("raise SystemExit('the project was imported')")
    with McpHarness(project, server) as harness:
        assert list_user_tool_names(harness) == ["shout", "divide", "hang"]
        assert harness.call_tool("shout", text="hi", times=2).result == "HIHI"
        assert "loud.py, line 13: ZeroDivisionError" in harness.call_tool("divide", by=0).result
        bad_call = harness.call_tool("divide")
        assert "Call it as divide(by)" in bad_call.result and "Call it" not in bad_call.display_text
        server.script(Say(calls=[("hang", {})]))
        turn = harness.session.start_turn("go")
        wait_until((project / "hanging").exists)
        harness.session.cancel_turn()
        assert turn.result(30).reason == "cancelled"
    assert capfd.readouterr() == ("", "")


def test_a_turn_reports_the_tools_that_are_still_loading(project, server):
    write_tools(get_user_tools_directory(), slow="import time\ntime.sleep(300)")
    with McpHarness(project, server, is_interactive=True) as harness:
        harness.send_prompt("go")
        assert "Python tools, which are still loading" in harness.notices


def test_each_load_failure_emits_a_notice_and_other_files_load(project, server):
    write_tools(
        get_user_tools_directory(),
        a="\ndef broken(:",
        b="\n\nimport no_such_module",
        c="import os; os._exit(7)",
        d="def odd(x: 'Missing'): ...",
        e="def run_command(command: str): ...\ndef fine(): ...",
    )
    with McpHarness(project, server) as harness:
        assert list_user_tool_names(harness) == ["fine"]
        for expected_text in (
            "a.py, line 2",
            "b.py, line 3",
            "c.py: The process exited with status 7",
            "d.py, line 1",
            "run_command is left",
        ):
            assert expected_text in harness.notices


def test_project_tools_require_content_trust_and_call_approval(project, server, subcommand):
    def is_tool_file_loaded():
        with McpHarness(project, server, {"permissions.allow": []}) as harness:
            assert harness.call_tool("mark").state == ("denied" if list_user_tool_names(harness) else "failed")
            assert ("omd-tui trust" in harness.notices) != bool(list_user_tool_names(harness))
        return (project / "loaded").exists()

    source = "open('loaded', 'w').close()\ndef mark(): ..."
    write_tools(project / ".omd/tools", mine=source)
    assert not is_tool_file_loaded()
    assert ".omd/tools/mine.py  2 lines  runs this Python file" in subcommand("trust")[1]
    assert is_tool_file_loaded()
    (project / "loaded").unlink()
    write_tools(project / ".omd/tools", mine=f"{source}  # changed")
    assert not is_tool_file_loaded()


def test_an_installed_package_provides_tools_through_its_entry_point(project, server, tmp_path, monkeypatch):
    site_directory = tmp_path / "site"
    write_tools(site_directory, acme="def double(n: int):\n    return [n * 2]\nTOOLS = [double]")
    (metadata_directory := site_directory / "acme-1.dist-info").mkdir()
    (metadata_directory / "entry_points.txt").write_text("[omd_tui.tools]\nacme = acme:TOOLS\n")
    monkeypatch.syspath_prepend(site_directory)
    monkeypatch.setenv("PYTHONPATH", str(site_directory))
    with McpHarness(project, server) as harness:
        assert harness.call_tool("double", n=4).result == "[8]"


def test_the_example_in_the_manual_works(project, server):
    manual = (Path(__file__).parents[2] / "docs/tools.md").read_text()
    write_tools(get_user_tools_directory(), example=re.findall(r"```python\n(.*?)```", manual, re.DOTALL)[0])
    (project / "a.txt").write_text("one\ntwo\n")
    with McpHarness(project, server) as harness:
        assert harness.call_tool("count_lines", paths=["a.txt"]).result.split() == ["2", "a.txt"]
