import json
import re
import sys
import threading

import pytest

from tests.support.fake_media_vendors import VEO, VIDEO, encode_base64, make_interaction, make_png
from workbench import media
from workbench.core.approval import Decision
from workbench.core.errors import ToolError
from workbench.core.events import CallOutput
from workbench.core.tool import Tool

IMAGE = "generate_image", {"prompt": "A red fox"}
RELIGHT = "replace_background", {"subject_image": "cat.png", "background_prompt": "A beach"}
GEMINI = "generate_image_gemini", {"prompt": "A red fox"}
OMNI = "generate_video_veo", {"prompt": "A wave", "model": "gemini-omni-1.1-flash"}
VERTEX = "generate_video_veo", {"prompt": "A wave", "model": "veo-3.1-generate-001"}


@pytest.fixture
def harness(create_pack_harness, vendors, project, monkeypatch):
    monkeypatch.setenv("GOOGLE_CLOUD_PROJECT", "lab")
    monkeypatch.setenv("no_proxy", "localhost,[::1]")  # httpx raises on it, so every client must avoid its parser
    (project / "cat.png").write_bytes(make_png())
    return create_pack_harness("media", {"mode": "auto", **vendors.settings})


def call_media_tool(harness, tool_call, **overrides):
    return harness.call_tool(tool_call[0], **tool_call[1] | overrides)


def read_saved_file(project, event):
    return (project / json.loads(event.result)["path"]).read_bytes()


def test_an_image_requires_approval_and_is_saved_under_a_new_name(harness, vendors, project):
    events = [call_media_tool(harness, IMAGE, aspect_ratio="16:9", seed=0) for _ in range(2)]
    assert [json.loads(event.result)["path"] for event in events] == ["media/a-red-fox.png", "media/a-red-fox-2.png"]
    assert read_saved_file(project, events[0]) == vendors.image and events[0].images[0].name == "media/a-red-fox.png"
    assert vendors.paid[0] == {"prompt": "A red fox", "aspect_ratio": "16:9", "seed": "0", "output_format": "png"}
    harness.answer = lambda _: Decision(approved=False)
    assert call_media_tool(harness, IMAGE).state == "denied" and len(vendors.paid) == 2
    assert all("costs money" in approval.subject for approval in harness.asked)


def test_request_sends_the_image_shown_in_the_approval(harness, vendors, project):
    harness.answer = lambda _: (project / "cat.png").write_bytes(make_png(colour="green")) and Decision(approved=True)
    call_media_tool(harness, IMAGE, image="cat.png")
    assert "cat.png (64×64" in harness.asked[0].subject
    assert (vendors.paid[0]["image"], vendors.paid[0]["strength"]) == (make_png(), "0.55")


def test_background_job_polling_retries_failures_and_reports_progress(harness, vendors, project):
    vendors.pending = 3
    vendors.script += [None, (503, {}), (429, {})]
    event = call_media_tool(
        harness, RELIGHT, background_reference="cat.png", light_source_direction="left", light_source_strength=0.4
    )
    assert read_saved_file(project, event) == vendors.image and len(vendors.paid) == 1
    assert "Still working" in "".join(event.text for event in harness.filter_events(CallOutput))


def test_gemini_receives_the_reference_images(harness, vendors, project):
    assert (
        read_saved_file(project, call_media_tool(harness, GEMINI, reference_images=["cat.png"], aspect_ratio="4:3"))
        == vendors.image
    )
    assert [list(part) for part in vendors.paid[0]["contents"][0]["parts"]] == [["text"], ["inlineData"]]
    assert vendors.paid[0]["generationConfig"]["imageConfig"] == {"aspectRatio": "4:3"}


@pytest.mark.parametrize("tool_call", [OMNI, VERTEX])
def test_video_accepts_a_path_url_or_data_url_as_first_frame(harness, vendors, project, tool_call):
    for frame in ("cat.png", f"{vendors.url}/frame.png", f"data:image/png;base64,{encode_base64(make_png())}"):
        assert read_saved_file(project, call_media_tool(harness, tool_call, first_frame=frame, duration_s=6)) == VIDEO
        assert encode_base64(make_png()).rstrip("=") in json.dumps(vendors.paid[-1]).replace("-", "+").replace("_", "/")
    assert [approval.kind for approval in harness.asked] == ["invoke", "fetch", "invoke", "invoke"]


def test_default_video_model_depends_on_the_credentials(harness, vendors, monkeypatch):
    harness.call_tool("generate_video_veo", prompt="A wave")
    monkeypatch.delenv("GOOGLE_CLOUD_PROJECT")
    harness.call_tool("generate_video_veo", prompt="A wave")
    assert ["instances" in body for body in vendors.paid] == [True, False]
    assert "only by Vertex" in call_media_tool(harness, VERTEX).result


def test_stored_video_is_fetched_only_from_the_configured_url(harness, vendors, project):
    vendors.script += [
        None,
        (200, make_interaction(uri="https://elsewhere.invalid/v1beta/files/clip7:download?alt=media")),
    ]
    assert read_saved_file(project, call_media_tool(harness, OMNI)) == VIDEO


def test_invalid_arguments_are_rejected_before_approval(harness, vendors, project, tmp_path):
    (project / "thin.png").write_bytes(make_png(64, 640))
    (project / "notes.png").write_text("not an image")
    (project / "server.key").write_bytes(make_png())
    (tmp_path / "outside.png").write_bytes(make_png())
    for tool_call, overrides, expected_error in [
        (IMAGE, {"prompt": " "}, "empty"),
        (IMAGE, {"strength": 0.5}, "only with one"),
        (IMAGE, {"image": "cat.png", "strength": 2}, "from 0 to 1"),
        (IMAGE, {"image": "notes.png"}, "not a PNG"),
        (IMAGE, {"image": "server.key"}, "secrets"),
        (GEMINI, {"reference_images": ["../outside.png"]}, "outside the workspace"),
        (RELIGHT, {"subject_image": "thin.png"}, "2.5:1"),
        (RELIGHT, {"background_prompt": ""}, "background_reference"),
        (RELIGHT, {"light_source_strength": 0.5}, "light_source_direction"),
        (VERTEX, {"resolution": "1080p", "duration_s": 4}, "only of 8"),
        (VERTEX, {"duration_s": 5}, "4, 6 or 8"),
        (OMNI, {"duration_s": 12}, "3 to 10"),
        (OMNI, {"model": "../files"}, "plain id"),
        (("fetch_media", {}), {"job_id": "stability:../user/account"}, "as it was reported"),
    ]:
        assert expected_error in call_media_tool(harness, tool_call, **overrides).result
    assert not harness.asked and not vendors.paid


@pytest.mark.parametrize("directory", [".git/hooks", "../elsewhere"])
def test_results_are_never_saved_to_a_protected_or_external_path(create_pack_harness, vendors, directory):
    harness = create_pack_harness("media", {"media.folder": directory, **vendors.settings})
    assert "Cannot save" in call_media_tool(harness, IMAGE).result and not vendors.paid


@pytest.mark.parametrize("tool_call", [IMAGE, RELIGHT, GEMINI, OMNI, VERTEX])
def test_a_paid_request_is_sent_once(harness, vendors, tool_call):
    vendors.script.append((503, {"error": {"code": 503, "message": "busy"}}))
    assert (
        "not sent again" in call_media_tool(harness, tool_call).result
        and len(vendors.paid) == len(harness.charges) == 1
    )


@pytest.mark.parametrize("tool_call", [RELIGHT, OMNI, VERTEX])
def test_a_job_that_timed_out_is_fetched_later_by_its_id(harness, vendors, project, tool_call):
    vendors.pending = 1000
    job_id = re.search('job_id="(.+?)"', call_media_tool(harness, tool_call, timeout_s=0.001).result)[1]
    vendors.pending = 0
    assert read_saved_file(project, harness.call_tool("fetch_media", job_id=job_id)) in (VIDEO, vendors.image)
    assert len(vendors.paid) == len(harness.charges) == 1


def test_cancellation_interrupts_a_stalled_poll_and_reports_the_job_id(harness, vendors):
    release = threading.Event()
    vendors.script += [None, lambda: (harness.cancel.cancel(), release.wait(), (202, {}))[-1]]
    event = call_media_tool(harness, RELIGHT)
    release.set()
    assert event.state == "cancelled" and "stability:a1b2" in event.result


@pytest.mark.parametrize(
    ("tool_call", "script"),
    [
        (IMAGE, [(403, {"name": "content_moderation", "errors": ["flagged"]})]),
        (IMAGE, [(200, make_png(), {"content-type": "image/png", "finish-reason": "CONTENT_FILTERED"})]),
        (GEMINI, [(200, {"promptFeedback": {"blockReason": "OTHER"}})]),
        (GEMINI, [(200, {"candidates": [{"finishReason": "IMAGE_SAFETY"}]})]),
        (OMNI, [None, (200, {"id": "v1_clip", "status": "failed", "errors": [{"message": "Blocked for safety"}]})]),
        (VERTEX, [None, (200, {"name": VEO, "done": True, "response": {"raiMediaFilteredCount": 1}})]),
    ],
)
def test_a_moderation_refusal_is_reported(harness, vendors, project, tool_call, script):
    vendors.script += script
    assert "moderation refused" in call_media_tool(harness, tool_call).result and not list(project.glob("media/*"))


def test_a_missing_key_or_extra_is_reported_with_its_fix(harness, monkeypatch):
    monkeypatch.delenv("STABILITY_API_KEY")
    monkeypatch.setitem(sys.modules, "google.genai", None)
    assert "STABILITY_API_KEY" in call_media_tool(harness, IMAGE).result
    assert "pip install" in call_media_tool(harness, GEMINI).result and not harness.asked


def test_vertex_without_credentials_does_not_fall_back_on_the_gemini_key(harness, vendors, monkeypatch):
    monkeypatch.delenv("GOOGLE_OAUTH_ACCESS_TOKEN")
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", "absent.json")
    assert "gcloud auth application-default login" in call_media_tool(harness, VERTEX).result and not vendors.paid


def test_failed_upload_preserves_the_local_file(harness, vendors, project, monkeypatch):
    variables = {"ENDPOINT": vendors.url, "BUCKET": "art", "ACCESS_KEY": "name", "SECRET_KEY": "storage-secret"}
    for name, value in variables.items():
        monkeypatch.setenv(f"MINIO_{name}", value)
    event = call_media_tool(harness, IMAGE)  # the mock has no PUT
    assert "the bucket art" in harness.asked[0].subject
    assert event.state == "done" and "501" in json.loads(event.result)["upload_error"]
    assert read_saved_file(project, event) == vendors.image


def test_library_functions_accept_any_path_and_work_as_tools(vendors, project, tmp_path, home, monkeypatch):
    (home / "omd").mkdir()
    (home / "omd/config.yaml").write_text(f"media:\n  stability_url: {vendors.url}/stability\n")
    (tmp_path / "cat.png").write_bytes(make_png())
    monkeypatch.chdir(project)
    assert json.loads(media.replace_background(tmp_path / "cat.png", "A beach")) == {"path": "media/a-beach.png"}
    with pytest.raises(ToolError, match="aspect_ratio"):
        media.generate_image("A fox", aspect_ratio="7:1")
    assert Tool.from_callable(media.generate_video_veo).parameters["required"] == ["prompt"]
