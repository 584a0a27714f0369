"""The client that the official conformance suite drives: it signs in, then calls every tool. See docs/mcp.md."""

import json
import os
import sys
from pathlib import Path

import httpx

from workbench.config.schema import McpOAuthSettings, McpServerSettings
from workbench.core.actions import CallContext
from workbench.core.cancellation import CancelToken
from workbench.tools.mcp.server import McpServerHandle, stop_servers
from workbench.tools.mcp.tools import create_direct_tools

os.environ["BROWSER"] = "curl --silent --location %s"
os.environ["PYTHON_KEYRING_BACKEND"] = "keyring.backends.fail.Keyring"
url, client = httpx.URL(sys.argv[-1]), McpOAuthSettings()
if (scenario_context := json.loads(os.environ.get("MCP_CONFORMANCE_CONTEXT", "{}"))).get(
    "name"
) == "auth/pre-registration":
    issuers = httpx.get(url.join(f"/.well-known/oauth-protected-resource{url.path}")).json()["authorization_servers"]
    client = McpOAuthSettings(issuers[0], scenario_context["client_id"], scenario_context["client_secret"])
server = McpServerHandle(
    "suite",
    McpServerSettings(url=str(url), oauth=client),
    Path.cwd(),
    lambda notice: print(notice.text, file=sys.stderr),
)
server.start((), sign_in=True)
server.startup_finished.wait()
try:
    for tool in create_direct_tools([server]):
        print(tool.prepare(dict.fromkeys(tool.parameters["properties"], 2)).run(CallContext(CancelToken(), print)))
finally:
    stop_servers([server])
sys.exit(bool(server.error_message))
