import os
import shutil
import threading

import pytest

from tests.support.waiting import wait_until
from workbench.core.actions import CallContext
from workbench.core.cancellation import CancelToken
from workbench.core.errors import Cancelled, ToolError
from workbench.system.file_io import read_directory_version
from workbench.tools.search import create_search_tools
from workbench.workspace.search import grep
from workbench.workspace.workspace import Workspace

BACKTRACKING_PATTERN = r"(?=a)(a+)+$"


@pytest.fixture
def call_tool(project):
    tools = {tool.name: tool for tool in create_search_tools(Workspace(project), lambda path: path.name == ".env")}

    def call_tool(name, pattern, cancel=None, **arguments):
        return tools[name].prepare({"pattern": pattern, **arguments}).run(CallContext(cancel or CancelToken(), print))

    return call_tool


@pytest.fixture(params=["ripgrep", "python"])
def search_text(request, call_tool, monkeypatch):
    if request.param == "python":
        monkeypatch.setattr(grep, "find_executable", lambda *_: None)
    elif not shutil.which("rg"):
        pytest.skip("ripgrep is not installed")
    return lambda pattern, **arguments: call_tool("search_text", pattern, **arguments)


def write_files(directory, files):
    for name, data in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(data)


def test_text_is_found_in_any_encoding_and_line_ending(project, search_text):
    files = {"-": b"e\n", "bom": b"\xef\xbb\xbfe\r\n", "feed": "a\n\x0cb\nc\u2028d\ne\n".encode(), "binary": b"\0\ne\n"}
    write_files(project, files | {"latin": b"e\xef\n", "long": b"e" * 5000, "wide": "x\r\ne\r\n".encode("utf-16")})
    os.mkfifo(project / "pipe")
    assert search_text("^e$").split("\n") == ["-:1|e", "bom:1|e", "feed:4|e", "wide:2|e"]
    assert search_text("e", glob="l*").split("\n") == [r"latin:1|e\xef", f"long:1|{'e' * 240} […]"]


@pytest.mark.parametrize("pattern", [r"(?<=x )y", r"(?i)X\sY", "x[[:space:]]y", "-?x", r"\<y\>", r"x[^\n]y"])
def test_patterns_match_identically_in_every_engine(project, search_text, pattern):
    write_files(project, {"src/f": b"x y\nz\n", "json.py": b"1 / 0"})
    assert search_text(pattern) == "src/f:1|x y"


def test_ignored_files_are_searched_only_when_named(project, search_text):
    write_files(project, {".gitignore": b"build/\n", "build/f": b"hit\n", ".git/f": b"hit\n", ".hidden": b"hit\n"})
    assert search_text("hit") == ".hidden:1|hit"
    assert search_text("hit", path="build") == "build/f:1|hit"


def test_secret_and_external_files_are_excluded_for_any_pattern(project, search_text):
    write_files(project, {".env": b"K=fake-123\n", ".env.example": b"K=\n", "../outside/f": b"K=out\n", "sub/f": b"\n"})
    for name, target in {
        "alias": ".env",
        "file": "../outside/f",
        "directory": "../outside",
        "sub/up": "../.env",
    }.items():
        (project / name).symlink_to(target)
    skipped = "[Skipped 2 links out of this directory.]"
    assert search_text("K=") == f".env.example:1|K=\n{skipped}"
    assert (
        search_text("K=fake")
        == search_text("K=wrong")
        == f"No matches in 5 files. Secret files are left out.\n{skipped}"
    )
    assert "fake" not in search_text("K=", glob=".env") + search_text("K=", path="sub")
    assert search_text("K=", path=".env") == ".env:1|K=fake-123"


def test_matches_in_secret_files_are_not_counted(project, search_text):
    write_files(project, {f"{number:03}": b"hit\n" for number in range(150)} | {"z/.env": b"hit secret\n"})
    assert search_text("hit").endswith("150 files in all. Narrow the search.]")
    assert search_text("secret") == search_text("wrong")


def test_a_common_pattern_stops_at_the_file_limit(project, search_text, monkeypatch):
    monkeypatch.setattr(grep, "_FIRST_GROUP_FILES", 50)
    write_files(project, {f"{number:04}": b"hit\n" for number in range(1000)} | {".env": b"hit\n", "0": b"hit\0"})
    assert search_text("hit").endswith("0099:1|hit\n[The first 100 matches; 1,000 files in all. Narrow the search.]")
    write_files(project, {"last": b"hit\n"})
    assert search_text("hit").endswith("; over 1,000 files in all. Narrow the search.]")
    assert "0199\n[The first 200 of over 1,000 files." in search_text("hit", files_only=True)


def test_matches_are_truncated_in_a_fixed_order(project, search_text):
    write_files(project, {f"{number:03}": b"hit\nhit\n" for number in range(150)})
    rows = search_text("hit").split("\n")
    assert rows[:3] == ["000:1|hit", "000:2|hit", "001:1|hit"]
    assert rows[100:] == ["[The first 100 matches; 150 files in all. Narrow the search.]"]


@pytest.mark.parametrize("pattern", ["f(", "", "a\nb", r"a\nb", "(" * 2000 + ")" * 2000])
def test_invalid_pattern_raises_a_descriptive_error(call_tool, pattern):
    with pytest.raises(ToolError):
        call_tool("search_text", pattern)


def test_a_slow_search_stops_on_timeout_or_cancellation(project, call_tool, monkeypatch):
    write_files(project, {"f": b"a" * 80 + b"!"})
    cancel = CancelToken()
    threading.Timer(0.2, cancel.cancel).start()
    with pytest.raises(Cancelled):
        call_tool("search_text", BACKTRACKING_PATTERN, cancel)
    monkeypatch.setattr(grep, "SEARCH_TIMEOUT_S", 0)
    with pytest.raises(ToolError, match="Simplify"):
        call_tool("search_text", BACKTRACKING_PATTERN)


def test_files_are_found_by_glob_or_by_a_similar_name(project, call_tool):
    write_files(project, {".gitignore": b"*.pyc", "src/checkout.py": b"", "src/checkout.pyc": b"", "top.py": b""})
    (project / ".git").mkdir()
    assert call_tool("find_files", "*.py*") == "top.py\nsrc/checkout.py"
    assert (
        call_tool("find_files", "src/*.py", path="src")
        == call_tool("find_files", f"{project}/src/*")
        == "src/checkout.py"
    )
    assert call_tool("find_files", "chekcout.py").endswith("Similar names:\nsrc/checkout.py")
    assert call_tool("find_files", "Check").endswith("Similar names:\nsrc/checkout.py")
    assert call_tool("find_files", "*.rs") == "No files match."


def test_glob_can_ignore_letter_case(project, call_tool):
    write_files(project, {"a.PY": b"", "b.py": b""})
    assert call_tool("find_files", "*.Py", ignore_case=True) == "a.PY\nb.py"


def test_a_long_file_list_is_truncated(project, call_tool):
    write_files(project, {str(number): b"" for number in range(250)})
    assert call_tool("find_files", "*").endswith("[The first 200 of 250 files. Narrow the pattern or the path.]")


def test_excerpt_contains_a_match_far_into_a_line(project, search_text):
    write_files(project, {"app/[locale]/a/page.tsx": ("é" * 400 + "needle" + "z" * 400).encode()})
    expected = f"app/[locale]/a/page.tsx:1|[…] {'é' * 80}needle{'z' * 154} […]"
    assert search_text("needle", glob="app/[locale]/**/*.tsx") == expected


def test_context_lines_and_other_output_forms(project, search_text):
    write_files(project, {"a.py": b"1\nx.\n\n4\n5\n6\nX.\n", "b.rs": b"xy\nxy\n", "binary": b"\0x", ".env": b"x"})
    assert search_text("(?i)x\\.", context=1) == "a.py-1|1\na.py:2|x.\na.py-3|\n--\na.py-6|6\na.py:7|X."
    assert search_text("x.", literal=True, after=1) == "a.py:2|x.\na.py-3|"
    assert search_text("x", files_only=True) == "a.py\nb.rs"
    assert search_text("x", count=True, file_type="rust") == "b.rs:2"
    assert search_text("x", limit=1).startswith("a.py:2|x.\n[The first 1 matches; 2 files in all.")


def test_multiline_pattern_returns_every_line_that_it_covers(project, search_text):
    write_files(project, {"crlf": b"x\r\nopen(\r\n1\r\n)\r\ny\r\n", "lf": b"open(\n)\n", "other": b"open()\n"})
    expected_rows = ["crlf:2|open(", "crlf:3|1", "crlf:4|)", "lf:1|open(", "lf:2|)"]
    assert search_text(r"^open\(\n.*?\)", multiline=True).split("\n") == expected_rows
    assert search_text(r"\(\n.*?\)", multiline=True, files_only=True) == "crlf\nlf"


def test_glob_list_and_exclusion_select_files(project, search_text):
    write_files(project, dict.fromkeys(("a.py", "b.ts", "c.md", "d/e.py"), b"x"))
    assert search_text("x", glob="*.py, *.ts", exclude="d/**", files_only=True) == "a.py\nb.ts"


def test_a_later_search_sees_new_files_and_changed_ignore_rules(project, call_tool):
    write_files(project, {".git/HEAD": b"", ".gitignore": b"a.py\n", "src/a.py": b"", "src/b.py": b""})
    wait_until(lambda: read_directory_version(project / "src") and read_directory_version(project))
    assert call_tool("find_files", "*.py") == "src/b.py"
    write_files(project, {".gitignore": b"b.py\n"})
    assert call_tool("find_files", "*.py") == "src/a.py"
    write_files(project, {"src/c.py": b""})
    assert call_tool("find_files", "*.py") == "src/a.py\nsrc/c.py"


def test_a_file_on_which_pcre2_fails_is_still_searched(project, search_text):
    write_files(project, {"f": b"ab" * 200_000 + b"c\n"})
    assert search_text(r"^(?=a)(a|b)*c", files_only=True) == "f"
