import shutil
import sys
from contextlib import closing

import pytest

from tests.workspace.sandbox.support import commit_files, run_on_host, wait_for_result, write_files
from workbench.workspace.sandbox.spec import SandboxError

FILES = {"a.txt": "a", "src/b.txt": "b", "src/deep/c.txt": "c"}
CACHE_TAG = "Signature: 8a477f597d28d172789f06886806bc55"
SRC_DELETED = ["-src", "-src/b.txt", "-src/deep", "-src/deep/c.txt"]


def describe_changes(changes, root):
    signs = {(False, True): "+", (True, False): "-", (True, True): "~"}
    return [f"{signs[bool(c.before), bool(c.after)]}{c.path.relative_to(root)}" for c in changes]


def snapshot_tree(directory):
    return run_on_host("find . -printf '%p %y %m %l\n' | sort; find . -type f -exec cksum {} + | sort", directory)


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("cat a.txt", []),
        ("touch a.txt; chmod +x src/b.txt; chmod -x src/b.txt; sed -i s/x/y/ src/deep/c.txt", []),
        ("echo x > new; rm new", []),
        ("echo x >> a.txt", ["~a.txt"]),
        ("printf z > z; touch -r a.txt z; mv z a.txt", ["~a.txt"]),
        ("chmod +x a.txt; chmod 700 src", ["~a.txt", "~src"]),
        ("mv a.txt z.txt", ["-a.txt", "+z.txt"]),
        ("rm -r src", SRC_DELETED),
        ("rm -r src; mkdir -p src/deep; printf b > src/b.txt", ["-src/deep/c.txt"]),
        ("mv src/deep moved", ["+moved", "+moved/c.txt", "-src/deep", "-src/deep/c.txt"]),
        ("rm -r src; echo x > src", ["~src", *SRC_DELETED[1:]]),
        ("rm a.txt; mkdir a.txt; touch a.txt/x", ["~a.txt", "+a.txt/x"]),
        ("rm -r src; ln -s /etc src", ["~src", *SRC_DELETED[1:]]),
        ("ln -s missing link; mkdir empty", ["+empty", "+link"]),
        ("mkdir locked; touch locked/x; chmod 500 locked", ["+locked", "+locked/x"]),
        ("touch $'odd\\nname'", ["+odd\nname"]),
    ],
)
def test_write_set_is_exact_and_applying_it_equals_a_real_run(create_shell, project, tmp_path, script, expected):
    write_files(project, FILES)
    reference = shutil.copytree(project, tmp_path / "reference")
    result = create_shell().run_trial(script)
    assert (result.exit_status, describe_changes(result.write_set.changes, project)) == (0, expected)
    assert snapshot_tree(project) == snapshot_tree(reference)

    result.overlay.apply_changes(result.write_set.changes)
    result.overlay.close()
    run_on_host(script, reference)
    assert snapshot_tree(project) == snapshot_tree(reference)


def test_only_the_chosen_changes_are_applied(shell, project):
    result = shell.run_trial("mkdir new; touch new/chosen new/rejected")
    result.overlay.apply_changes([change for change in result.write_set.changes if change.path.name == "chosen"])
    assert list(project.rglob("*")) == [project / "new", project / "new/chosen"]


def test_changes_are_never_written_through_a_symlink(create_shell, project, tmp_path):
    (tmp_path / "outside").mkdir()
    (project / "link").symlink_to(tmp_path / "outside")
    result = create_shell().run_trial("rm link; mkdir link; touch link/file")
    with pytest.raises(SandboxError, match="symlink"):
        result.overlay.apply_changes(result.write_set.changes[1:])
    assert not (tmp_path / "outside/file").exists()


@pytest.mark.parametrize("script", ["echo agent > a.txt", "rm a.txt"])
def test_file_saved_by_the_user_is_a_conflict(create_shell, project, script):
    write_files(project, FILES)
    result = create_shell().run_trial(f"touch other; {script}")
    write_files(project, {"a.txt": "user"})
    with pytest.raises(SandboxError, match=r"a\.txt changed after the command started"):
        result.overlay.apply_changes(result.write_set.changes)
    assert (project / "a.txt").read_text() == "user"
    assert not (project / "other").exists()


def test_extra_directory_has_its_own_overlay(create_shell, tmp_path):
    extra = tmp_path / "extra, with: separators"
    extra.mkdir()
    result = create_shell(extra_directories=[extra]).run_trial(f"touch '{extra}/new'")
    assert describe_changes(result.write_set.changes, extra) == ["+new"]
    assert not (extra / "new").exists()


def test_index_refresh_is_ignored_but_staging_is_reported(create_shell, project):
    commit_files(project, FILES)
    shell = create_shell()
    assert shell.run_trial("touch a.txt; git status").write_set.git_directories == []
    assert shell.run_trial("git rm -q --cached a.txt").write_set.git_directories == [project / ".git"]


def test_classification(create_shell, project):
    commit_files(project, {".gitignore": "data\n", "build/script.sh": "", "src/main.py": ""})
    write_files(project, {"data/rows": "", "node_modules/old/index.js": ""})
    write_set = (
        create_shell()
        .run_trial(f"""rm data/rows; echo x > build/script.sh
        mkdir -p dist tagged {{src,build}}/__pycache__ env/lib node_modules/{{.vite,new/dist}}
        echo '{CACHE_TAG}' | tee {{tagged,env}}/CACHEDIR.TAG; touch env/pyvenv.cfg node_modules/new/dist/index.js""")
        .write_set
    )
    assert describe_changes(write_set.changes, project) == ["~build/script.sh", "-data/rows"]
    assert sorted(dependency.path.name for dependency in write_set.dependencies) == ["env", "node_modules"]
    assert project / "node_modules/new/dist/index.js" in [change.path for change in write_set.list_changes()]
    expected_caches = ["build/__pycache__", "dist", "node_modules/.vite", "src/__pycache__", "tagged"]
    assert sorted(write_set.caches) == [project / name for name in expected_caches]


def test_cache_inside_a_dependency_directory_is_not_a_change(create_shell, project):
    write_files(project, {".venv/pyvenv.cfg": "", ".venv/lib/module.py": ""})
    write_set = create_shell().run_trial("python -m compileall -q .venv/lib").write_set
    assert (write_set.list_changes(), write_set.caches) == ([], [project / ".venv/lib/__pycache__"])


def test_later_trials_reuse_caches_that_nothing_else_sees(shell, project):
    shell.run_and_close_trial(f"mkdir out; echo '{CACHE_TAG}' > out/CACHEDIR.TAG; touch out/a out/b")
    assert shell.run_and_close_trial("rm out/a; touch out/c").write_set.changes == []
    assert shell.run_and_close_trial("ls out").text == "CACHEDIR.TAG\nb\nc\n"
    assert shell.run_live("ls").text == ""
    assert list(project.iterdir()) == []


@pytest.mark.parametrize(
    ("user_script", "expected"),
    [
        ("echo user > web/dist/app", "web/dist/app:user\n"),
        ("rm -r web", ""),
        ("mv web site", "site/dist/app:old\n"),
        ("touch web/unrelated", "web/dist/app:private\n"),
    ],
)
def test_private_cache_never_shadows_a_later_real_change(create_shell, project, user_script, expected):
    write_files(project, {"web/dist/app": "old\n"})
    shell = create_shell()
    shell.run_and_close_trial("echo private > web/dist/app")
    run_on_host(user_script, project)
    assert shell.run_trial("grep -r .").text == expected


def test_real_change_during_a_trial_evicts_its_cache(create_shell, project):
    write_files(project, {"dist/app": "old"})
    shell = create_shell()
    result = shell.run_trial("printf private > dist/app")
    write_files(project, {"dist/app": "user"})
    result.overlay.close()
    assert shell.run_trial("cat dist/app").text == "user"


@pytest.mark.parametrize("is_applied", [True, False])
def test_build_is_kept_only_with_the_changes_that_it_was_built_from(shell, project, is_applied):
    result = shell.run_trial("mkdir -p app/dist; echo new | tee app/source app/dist/output")
    if is_applied:
        result.overlay.apply_changes(result.write_set.changes)
    result.overlay.close()
    assert shell.sandbox.list_private_caches() == ([project / "app/dist"] if is_applied else [])


def test_build_from_a_reverted_edit_is_not_kept(create_shell, project):
    write_files(project, {"source": "real"})
    shell = create_shell()
    result = shell.run_and_close_trial("printf edited > source; mkdir dist; cp source dist; printf real > source")
    assert (result.write_set.changes, shell.sandbox.list_private_caches()) == ([], [])


def test_apply_build(create_shell, project):
    write_files(project, {"dist/obsolete": ""})
    shell = create_shell()
    shell.run_and_close_trial("rm -r dist; mkdir dist; touch dist/first")
    shell.run_and_close_trial("touch dist/second")
    with closing(shell.sandbox.open_build(project / "dist")) as build:
        build.apply_changes(build.read_write_set().changes)
    assert sorted(path.name for path in (project / "dist").iterdir()) == ["first", "second"]
    with pytest.raises(SandboxError, match="no private build"):
        shell.sandbox.open_build(project / "dist")


def test_a_directory_can_be_renamed(create_shell, project):
    write_files(project, {"old/a": "1", "old/deep/b": "2", "config/a": "3", "config/.env": "SECRET", "config/z": "4"})
    rename = f"{sys.executable} -c 'import os, sys; os.rename(*sys.argv[1:])'"
    result = create_shell().run_trial(
        f"{rename} old/ new; {rename} config moved 2>/dev/null; cat new/a new/deep/b config/*; ls -A"
    )
    assert result.text == "1234config\nnew\n"
    assert {str(change.path.relative_to(project)): bool(change.after) for change in result.write_set.changes} == {
        f"{name}{suffix}": name == "new" for name in ("old", "new") for suffix in ("", "/a", "/deep", "/deep/b")
    }


def test_concurrent_trials_do_not_see_each_other(shell):
    first = shell.start_trial("touch first /tmp/first; until test -e /tmp/second; do sleep 0.01; done; ls")
    second = shell.start_trial("touch second /tmp/second; until test -e /tmp/first; do sleep 0.01; done; ls")
    assert (wait_for_result(first).text, wait_for_result(second).text) == ("first\n", "second\n")
