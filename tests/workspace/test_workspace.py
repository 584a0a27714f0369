import pytest

from workbench.core.errors import ToolError
from workbench.workspace.workspace import Workspace


def test_equivalent_paths_resolve_to_one_location(project):
    resolve_location = Workspace(project).resolve_location
    locations = [resolve_location(path) for path in ("a/f", "./a//f", "b/../a/f", str(project / "a/f"))]
    assert {(location.path, location.label, location.is_in_workspace) for location in locations} == {
        (project / "a/f", "a/f", True)
    }


@pytest.mark.parametrize("path", ["../project2/f", "out/f", "dangling", "out/../f", "~/f"])
def test_paths_resolving_outside_the_root_are_external(project, path):
    (sibling := project.with_name("project2")).mkdir()
    (project / "out").symlink_to(sibling)
    (project / "dangling").symlink_to(sibling / "missing")
    location = Workspace(project).resolve_location(path)
    assert not location.is_in_workspace
    assert location.label == str(location.path)


def test_a_symlinked_root_contains_its_files(project):
    (link := project.with_name("link")).symlink_to(project)
    assert Workspace(link).resolve_location(str(link / "f")).label == "f"


def test_tilde_prefixed_file_name_is_not_expanded(project):
    assert Workspace(project).resolve_location("~$draft.docx").path == project / "~$draft.docx"


@pytest.mark.parametrize("path", ["a\0b", "loop", "loop/f", "x" * 5000])
def test_invalid_paths_are_rejected(project, path):
    (project / "loop").symlink_to("loop")
    with pytest.raises(ToolError):
        Workspace(project).resolve_location(path)


def test_an_outside_path_through_a_symlink_loop_is_not_in_the_workspace(project):
    (project / "loop").symlink_to("loop")
    (project / "out").symlink_to(project.parent)
    try:
        is_in_workspace = Workspace(project).resolve_location("loop/../out/f").is_in_workspace
    except ToolError:  # rejecting the path is also safe
        is_in_workspace = False
    assert not is_in_workspace
