"""A loopback mock of the Stability, Gemini and Vertex AI APIs, which rejects requests that violate their
documentation.
"""

import base64
import io
import json
import re
import threading
from collections import deque
from email import message_from_bytes
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from PIL import Image

KEYS = {"stability": "stability-test-key", "gemini": "gemini-test-key", "vertex": "vertex-test-token"}
VIDEO = b"\0\0\0\x18ftypmp42 a clip"
VEO = "projects/lab/locations/us-central1/publishers/google/models/veo-3.1-generate-001"
_COMMON = {"negative_prompt", "seed", "output_format"}
_RELIGHT = {"subject_image", "background_prompt", "background_reference", "foreground_prompt"}
_RELIGHT |= {"preserve_original_subject", "light_source_direction", "light_source_strength"}


def make_png(width=64, height=64, colour="red"):
    Image.new("RGB", (width, height), colour).save(buffer := io.BytesIO(), "PNG")
    return buffer.getvalue()


def encode_base64(data):
    return base64.b64encode(data).decode()


class FakeMediaVendors(ThreadingHTTPServer):
    """The mock server. `script` holds (status, body[, headers]) for the next requests; None selects the default
    response.
    """

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _MediaRequestHandler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.settings = {f"media.{name}_url": f"{self.url}/{name}" for name in KEYS}
        self.image = make_png(colour="blue")
        self.paid = []  # the body of each request that would be charged
        self.rejections = []
        self.script = deque()
        self.pending = 1  # the number of polls that report a job as still running
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()

    def handle_request(self, method, path, headers, content):
        """Validate a request and return its response. Raise AssertionError or KeyError if the request is invalid."""
        if path == "/frame.png":
            assert not any(key in str(headers) for key in KEYS.values()), "an API key was sent to a third-party URL"
            return 200, make_png(), {"content-type": "image/png"}
        _, vendor, path = path.partition("?")[0].split("/", 2)
        header, prefix = ("x-goog-api-key", "") if vendor == "gemini" else ("authorization", "Bearer ")
        assert headers[header] == prefix + KEYS[vendor], "wrong key"
        assert [name for name, key in KEYS.items() if key in str(headers)] == [vendor], "another vendor's key"
        body = _parse_form(headers, content) if vendor == "stability" and content else json.loads(content or "{}")
        if method == "POST" and not path.endswith("fetchPredictOperation"):
            self.paid.append(body)
        default_response = getattr(self, f"_handle_{vendor}")(f"{method} {path}", headers, body)
        return (self.script and self.script.popleft()) or default_response

    def _poll_job(self):
        self.pending -= 1
        return self.pending < 0

    def _handle_stability(self, request, headers, form):
        if request == "POST stable-image/generate/ultra":
            assert form["prompt"] and form.keys() <= {"prompt", "aspect_ratio", "image", "strength", *_COMMON}
            assert ("image" in form) == ("strength" in form) and not {"image", "aspect_ratio"} <= form.keys()
            assert headers["accept"] == "image/*"
            return 200, self.image, {"content-type": "image/png", "finish-reason": "SUCCESS"}
        if request == "POST stable-image/edit/replace-background-and-relight":
            assert form.keys() <= _RELIGHT | _COMMON and isinstance(form["subject_image"], bytes)
            assert form.keys() & {"background_prompt", "background_reference"}
            assert "light_source_direction" in form or "light_source_strength" not in form
            return 200, {"id": "a1b2"}
        assert request == "GET results/a1b2" and headers["accept"] == "*/*"
        return (
            (200, self.image, {"content-type": "image/png"}) if self._poll_job() else (202, {"status": "in-progress"})
        )

    def _handle_gemini(self, request, headers, body):
        if re.fullmatch(r"POST v1beta/models/gemini-3(-pro|\.1-flash)-image:generateContent", request):
            assert "IMAGE" in body["generationConfig"]["responseModalities"]
            part = {"inlineData": {"mimeType": "image/png", "data": encode_base64(self.image)}}
            return 200, {"candidates": [{"content": {"parts": [{"text": "Here."}, part]}, "finishReason": "STOP"}]}
        if request == "POST v1beta/interactions":
            assert body["model"].startswith("gemini-omni") and body["background"]
            assert body["response_format"]["type"] == "video"
            assert re.fullmatch(r"\d+s", body["response_format"].get("duration", "8s"))
            return 200, {"id": "v1_clip", "status": "in_progress"}
        if request == "GET v1beta/files/clip7":
            return 200, {"name": "files/clip7", "state": "ACTIVE"}
        if request == "GET v1beta/files/clip7:download":
            return 200, VIDEO, {"content-type": "video/mp4"}
        assert request == "GET v1beta/interactions/v1_clip"
        if self._poll_job():
            return 200, make_interaction(data=encode_base64(VIDEO))
        return 200, {"id": "v1_clip", "status": "in_progress"}

    def _handle_vertex(self, request, headers, body):
        name = f"{VEO}/operations/op-1"
        if request == f"POST v1beta1/{VEO}:predictLongRunning":
            parameters = body["parameters"]
            assert body["instances"][0]["prompt"] and parameters["aspectRatio"] in ("16:9", "9:16")
            assert parameters.get("durationSeconds", 8) in ((4, 6, 8) if parameters["resolution"] == "720p" else (8,))
            return 200, {"name": name}
        assert request == f"POST v1beta1/{VEO}:fetchPredictOperation" and body == {"operationName": name}
        videos = [{"bytesBase64Encoded": encode_base64(VIDEO), "mimeType": "video/mp4"}]
        return 200, {"name": name, "done": True, "response": {"videos": videos}} if self._poll_job() else {"name": name}


def make_interaction(**video):
    step = {"type": "model_output", "content": [{"type": "video", "mime_type": "video/mp4", **video}]}
    return {"id": "v1_clip", "status": "completed", "steps": [step]}


def _parse_form(headers, content):
    assert headers["content-type"].startswith("multipart/form-data")
    message = message_from_bytes(f"content-type: {headers['content-type']}\r\n\r\n".encode() + content)
    parts = ((part, part.get_payload(decode=True)) for part in message.get_payload())
    return {
        part.get_param("name", header="content-disposition"): data if part.get_filename() else data.decode()
        for part, data in parts
    }


class _MediaRequestHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        content = self.rfile.read(int(self.headers.get("content-length", 0)))
        try:
            answer = self.server.handle_request(self.command, self.path, self.headers, content)
        except (AssertionError, KeyError) as error:
            self.server.rejections.append(f"{self.command} {self.path}: {error!r}")
            answer = 400, {"errors": [repr(error)], "error": {"code": 400, "message": repr(error)}}
        status, body, *headers = answer() if callable(answer) else answer
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in {"content-type": "application/json", "content-length": len(data), **dict(*headers)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)

    do_POST = do_GET

    def log_message(self, *_):
        pass
