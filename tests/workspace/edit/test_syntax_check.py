from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from workbench.workspace.edit.syntax_check import find_new_syntax_error

INVALID_SOURCES = [
    ("a.py", "x = 1\ndef f(:\n", 2),
    ("A.PY", "if x:\r\npass\r\n", 2),
    ("a.json", '{\n"a": 1\n"b": 2}', 3),
    ("package.json", '{"a": 1,}', 1),
    ("tsconfig.json", '{/* a\nb */\n"a": 1 "b": 2}', 3),
    ("a.yaml", "a: 1\n b: 2\n", 2),
    ("ci.yml", "a: ${{ x }}\n b: 2\n", 2),
    ("a.toml", "a = 1\na = 2\n", 2),
    ("a.sh", "if true; then\n  echo\ndone\n", 3),
    ("deploy", "#!/usr/bin/env bash\nfi\n", 2),
]
ACCEPTED_SOURCES = [
    ("a.py", "type Pair[T] = tuple[T, T]\n"),
    ("a.py", "def first[T](x: T): ...\n"),
    ("a.py", 'print(f"{", ".join(x)}")\n'),
    ("a.py", 'print(f"{\nx}")\n'),
    ("a.py", 'x = t"{y}"\n'),
    ("a.py", "try: ...\nexcept A, B: ...\n"),
    ("a.py", "%load_ext autoreload\n"),
    ("a.py", "import {{ cookiecutter.name }}\n"),
    ("a.py", 'x = "\\d"\n'),
    ("tsconfig.json", '{"a": ["src/**/*", "http://x"],}'),
    ("a.json", '// why\n{"a": 1,}'),
    ("a.json", '{"a": 1}\n{"a": 2}\n'),
    ("a.json", '{"a": ${port}}'),
    ("a.json", ""),
    ("a.yaml", "a: !Ref b\n---\nc: *elsewhere\n"),
    ("a.yaml", "{{- if .Values.on }}\na: 1\n{{- end }}\n"),
    ("a.yml", "version: @project.version@\n"),
    ("a.toml", "a = {\n  b = 1,\n}\n"),
    ("a.sh", "case $x in @(a|b)) cat <<A <<B ;;\nA\nB\nesac\n"),
    ("a.sh", "#!/bin/zsh\nfor x (a b) echo $x\n"),
    ("a.txt", "def f(:"),
]


@pytest.mark.parametrize(("name", "text", "line"), INVALID_SOURCES)
def test_only_new_syntax_errors_are_reported(name, text, line):
    assert find_new_syntax_error(Path(name), "", text).line == line
    assert find_new_syntax_error(Path(name), text, text.replace("\n", "\n\n", 1)) is None


@pytest.mark.parametrize(("name", "text"), ACCEPTED_SOURCES)
def test_other_dialects_are_not_reported(name, text, recwarn):
    assert find_new_syntax_error(Path(name), "", text) is None
    assert not recwarn


def test_a_different_error_on_the_same_line_is_reported():
    assert find_new_syntax_error(Path("a.py"), "def f(:\n", "def f()\n")


def test_syntax_check_does_not_execute_the_script(tmp_path):
    find_new_syntax_error(Path("a.sh"), "", f"set +n\ntouch {tmp_path}/a; x=$(touch {tmp_path}/b)\nfi\n")
    assert not list(tmp_path.iterdir())


@given(
    st.sampled_from(["a.py", "a.json", "a.yaml", "a.toml"]),
    st.text("[]{}(\"'\\/*:=, \n\r\0aé1"),
    st.sampled_from([1, 500]),
)
def test_arbitrary_text_does_not_raise(name, text, repeat_count):
    diagnostic = find_new_syntax_error(Path(name), "", text * repeat_count)
    assert diagnostic is None or diagnostic.line >= 1
