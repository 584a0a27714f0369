"""Tests against a real MinIO server on loopback. `OMD_TEST_MINIO` is the path of its executable."""

import json
import os
import socket
import subprocess

import httpx
import pytest
from botocore.session import Session

from tests.support.waiting import wait_until

pytestmark = [pytest.mark.real, pytest.mark.skipif("OMD_TEST_MINIO" not in os.environ, reason="no OMD_TEST_MINIO")]
USER, SECRET = "testuser", "testsecret"


@pytest.fixture
def minio(tmp_path, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    disabled_features = dict.fromkeys(["MINIO_UPDATE", "MINIO_BROWSER", "MINIO_CALLHOME_ENABLE"], "off")
    environment = {"HOME": str(tmp_path), "MINIO_ROOT_USER": USER, "MINIO_ROOT_PASSWORD": SECRET, **disabled_features}
    command = [os.environ["OMD_TEST_MINIO"], "server", tmp_path / "data", "--address", address]
    variables = {"ENDPOINT": address, "SECURE": "false", "BUCKET": "art", "ACCESS_KEY": USER, "SECRET_KEY": SECRET}
    for name, value in variables.items():
        monkeypatch.setenv(f"MINIO_{name}", value)
    with subprocess.Popen(command, env=environment) as process:
        try:
            wait_until(lambda: process.poll() is not None or _is_server_ready(address))
            assert process.poll() is None
            keys = {"aws_access_key_id": USER, "aws_secret_access_key": SECRET}
            Session().create_client("s3", "us-east-1", endpoint_url=f"http://{address}", **keys).create_bucket(
                Bucket="art"
            )
            yield
        finally:
            process.kill()


def _is_server_ready(address):
    try:
        return httpx.get(f"http://{address}/minio/health/cluster").is_success
    except httpx.TransportError:
        return False


def test_a_result_is_uploaded_and_only_its_presigned_url_downloads_it(
    minio, create_pack_harness, vendors, project, monkeypatch
):
    harness = create_pack_harness("media", vendors.settings)
    url = json.loads(harness.call_tool("generate_image", prompt="Un café").result)["image_url"]
    response = httpx.get(url)
    assert (response.content, response.headers["content-type"]) == (vendors.image, "image/png")
    assert "X-Amz-Expires=3600" in url and httpx.get(url.partition("?")[0]).status_code == 403

    monkeypatch.setenv("MINIO_PRESIGNED_URL_EXPIRES_IN", "60")
    assert (
        "X-Amz-Expires=60&" in json.loads(harness.call_tool("generate_video_veo", prompt="A wave").result)["video_url"]
    )

    monkeypatch.setenv("MINIO_SECRET_KEY", "the-wrong-secret")
    result = json.loads(harness.call_tool("generate_image", prompt="A fox").result)
    assert "SignatureDoesNotMatch" in result["upload_error"] and (project / result["path"]).exists()
