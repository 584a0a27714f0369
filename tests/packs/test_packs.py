import io
import subprocess
import sys
from contextlib import closing

import PIL.Image
import pytest

from tests.support.app_harness import make_session_options, run_app
from tests.support.loop_harness import make_command_call
from tests.support.model_server import Say
from workbench.core.errors import ConfigError
from workbench.core.events import CallFinished
from workbench.core.formatting import format_total_cost
from workbench.core.messages import ImageAttachment
from workbench.core.redaction import format_placeholder
from workbench.session.extensions.packs import PacksExtension
from workbench.session.run_result import RunResult
from workbench.session.session import Session
from workbench.storage.usage import summarize_usage
from workbench.tui.tabs.work.image_block import ImageBlock


def test_a_pack_provides_its_tools_and_skill_only_while_enabled(project):
    with closing(Session(make_session_options(project), print)) as session:
        packs, initial_tools = session.get_extension(PacksExtension), session.list_enabled_tools()
        assert "osmo" not in session.skills
        packs.set_pack_enabled("osmo", True)
        names = {tool.name for tool in session.list_enabled_tools()}
        assert set(session.skills["osmo"].recommended_tools) <= names and "generate_image" not in names
        packs.set_pack_enabled("osmo", False)
        assert "osmo" not in session.skills and len(session.list_enabled_tools()) == len(initial_tools)


def test_unknown_pack_is_a_config_error(project):
    with pytest.raises(ConfigError, match="osmo, media"):
        Session(make_session_options(project, flags={"packs": "cosmo"}), print)


def test_a_disabled_pack_is_not_imported(project):
    script = """
import sys, pathlib
from workbench.session.session import Session, SessionOptions
from workbench.config.loader import load_settings
root = pathlib.Path.cwd()
session = Session(SessionOptions(root, load_settings(root)), print)
session.list_enabled_tools()
session.close()
print([m for m in sys.modules if m.startswith(("workbench.packs.osmo", "workbench.packs.media", "PIL", "jinja2"))])
"""
    assert subprocess.check_output([sys.executable, "-c", script], cwd=project, text=True).strip() == "[]"


def test_media_api_keys_are_removed_from_command_environment_and_output(project, server, vendors, monkeypatch):
    monkeypatch.setenv("MINIO_SECRET_KEY", "storage-secret")
    (project / "note").write_text("storage-secret stability-test-key")
    server.script(Say(calls=[make_command_call("env; cat note")]), Say("Done."))
    events = []
    with closing(
        Session(make_session_options(project, server, {"packs": "media"}, skip_permissions=True), events.append)
    ) as session:
        session.start_turn("go").result()
    [result] = [event.result for event in events if isinstance(event, CallFinished)]
    placeholders = map(format_placeholder, ["storage-secret", "stability-test-key"])
    assert result.endswith(" ".join(placeholders)) and "_KEY=" not in result


def test_an_unpriced_image_marks_the_total_cost_as_incomplete(project, server, vendors):
    server.script(Say(calls=[("generate_image", {"prompt": "A fox"})]), Say("Done."))
    flags = {"packs": "media", "prices.openai/mock": {"input": 1, "output": 1}, **vendors.settings}
    result = RunResult()
    with closing(
        Session(make_session_options(project, server, flags, skip_permissions=True), result.apply_event)
    ) as session:
        session.start_turn("draw").result()
        total = summarize_usage(session.database, "today").total
    assert (total.priced, total.unpriced, result.cost_usd) == (2, 1, None)
    assert format_total_cost(result.meters).endswith("+ unknown")


def test_image_renders_two_pixels_per_cell_within_the_width():
    image = PIL.Image.new("RGB", (2, 3), "#ff0000")
    image.putpixel((1, 1), (0, 0, 255))
    image.save(file := io.BytesIO(), "PNG")
    image_block = ImageBlock(ImageAttachment("a.png", "image/png", file.getvalue()))
    assert [row.spans for row in image_block.render_rows(80)] == [
        (("▀", "#ff0000 on_#ff0000"), ("▀", "#ff0000 on_#0000ff")),
        (("▀▀", "#ff0000 on_background"),),
    ]
    assert {row.text for row in image_block.render_rows(0)} == {"▀"}
    assert "damaged" in ImageBlock(ImageAttachment("b.png", "image/png", b"junk")).render_rows(80)[1].text


async def test_a_generated_image_is_drawn_in_the_preview(project, server, vendors):
    server.script(Say(calls=[("generate_image", {"prompt": "A fox"})]), Say("Done."))
    async with run_app(project, server, flags={"packs": "media", **vendors.settings}) as harness:
        await harness.send("draw")
        await harness.wait_for_text("costs money")
        await harness.answer("y")
        await harness.wait_for_text("▀" * 30)
        await harness.wait_until_idle()
