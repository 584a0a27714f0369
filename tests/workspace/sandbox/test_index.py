import pytest

from tests.workspace.sandbox.support import write_files
from workbench.core.redaction import get_known_secrets
from workbench.policy.rules import PathDenials, parse_rule
from workbench.policy.secrets import PROTECTED_NAMES, SECRET_HOME_PATHS
from workbench.tools.shell import ShellTools
from workbench.workspace.sandbox.linux.index import tree_index, walker
from workbench.workspace.workspace import Workspace


@pytest.fixture
def create_tools(project, cleanup):
    def create():
        tools = ShellTools(Workspace(project))
        cleanup.callback(tools.close)
        return tools

    return create


@pytest.mark.parametrize("child_fails", [False, True])
def test_walk_in_a_child_process_finds_every_guarded_path(create_shell, project, monkeypatch, child_fails):
    if child_fails:
        monkeypatch.setattr(tree_index, "build_interpreter_arguments", lambda *_: ["/bin/false"])
    for index in range(walker.SHALLOW_DIRECTORY_COUNT):
        (project / str(index)).mkdir()
    names = [*SECRET_HOME_PATHS, ".ENV.local", "a.Pem", "id_rsa. ", "ſecrets.json", "x\\.env", "b.key~"]
    secret_paths = [f"{index}/deep/{name}" for index, name in enumerate(names)]
    protected_paths = [f"499/deep/{name}" for name in (*PROTECTED_NAMES - {".envrc"}, ".config/git/config")]
    write_files(project, dict.fromkeys([*secret_paths, *protected_paths, "0/.env.example"], ""))
    sandbox = create_shell().sandbox
    assert sandbox.wait_for_scan(60)
    assert sandbox.list_hidden_paths() == {f"{project}/{path}" for path in secret_paths}
    protected_paths += [path.rpartition("/")[0] for path in secret_paths if "/.claude/" in path or "/.codex/" in path]
    assert sandbox._index.refresh_paths().protected == {f"{project}/{path}" for path in protected_paths}
    write_files(project, {"498/new/.env": ""})
    assert f"{project}/498/new/.env" in sandbox.list_hidden_paths()


@pytest.mark.parametrize("glob", ["**/Data/**", "*.CSV", "a/*/d[a]ta/*", "**/{x,rows}.*", "a/b/*/*", "[r]ows*"])
def test_keywords_select_every_denied_path(project, glob):
    denials, path = PathDenials.from_rules(project, [parse_rule(f"read_fragment({glob})")]), "a/b/data/rows.csv"
    assert denials.denies_read(path)
    assert any(keyword.casefold() in path for keyword in denials.list_path_keywords())


def test_conversations_share_one_index_which_registers_new_secret_files(create_tools, project):
    first, second = create_tools(), create_tools()
    assert first.sandbox.open_index()._index is second.sandbox.open_index()._index
    assert first.sandbox.open_index()._index.walk_done.wait(60)
    first.close()
    values = {"a/b/.env": "Zk3mQ9vLx27RtPw8", "a/.secrets/db": "Hn5cW1yUe84KdJs6", "a/x.tfvars": "Bq7tM2aXo95FgVz3"}
    write_files(project, {path: f"PASSWORD={value}\n" for path, value in values.items()})
    second.secret_files.scan_workspace()
    assert set(values.values()) <= {secret.value for secret in get_known_secrets().values()}
