import base64
import json
import os

import pytest

from tests.support.app_harness import run_app
from tests.support.model_server import ModelServer, Say
from workbench.session.extensions.references import find_references
from workbench.tui.completion.query import parse_completion_query

PNG = b"\x89PNG\r\n\x1a\n" + bytes(range(64))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("@src/cart.py，总价不对", [("src/cart.py", 0)]),
        ("看看@src/cart.py和@文档/说明.md里面", [("src/cart.py", 0), ("文档/说明.md", 0)]),
        ("（@src/cart.py:3-5）を見て", [("src/cart.py", 3)]),
        ("@src/cart.py를 고쳐", [("src/cart.py", 0)]),
        ("@src/不存在.py me@src/cart.py", []),
    ],
)
def test_mentions_are_found_next_to_cjk_text(text, expected):
    existing_paths = {"src/", "src/cart.py", "文档/说明.md"}
    references = find_references(text)
    assert [(name, item.first_line) for item in references for name in existing_paths & {*item.names}] == expected


def test_mentions_are_completed_next_to_cjk_text():
    assert parse_completion_query("看看@a.py和@src/ca", True)[:3] == ("mention", "src/ca", 8)
    assert parse_completion_query("@src/cart.py，总价", True) is None


async def test_clipboard_image_mistyped_command_and_context(project, tmp_path, monkeypatch):
    (tmp_path / "bin").mkdir()
    (tmp_path / "clipboard.png").write_bytes(PNG)
    (program := tmp_path / "bin/wl-paste").write_text(f"#!/bin/sh\ncat '{tmp_path}/clipboard.png'\n")
    program.chmod(0o755)
    monkeypatch.setenv("PATH", f"{program.parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("WAYLAND_DISPLAY", "test")
    with ModelServer() as server:
        server.script(Say("A chart."))
        async with run_app(project, server) as harness:
            await harness.press("ctrl+v")
            await harness.wait_until(lambda: harness.draft.startswith("[image "))
            await harness.press("enter")
            await harness.wait_for_text("A chart.")
            assert base64.b64encode(PNG).decode() in json.dumps(server.requests)
            await harness.send("/context")
            await harness.wait_for_text("■ Instructions")
            await harness.press("escape", *"/qit")
            await harness.wait_for_text("/quit")
            await harness.press("enter")
            await harness.wait_for_text("There is no command /qit.")
            assert harness.draft == "/qit"
