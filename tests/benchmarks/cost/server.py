"""A loopback model that follows a workload's steps, and bills each request on a simulated clock."""

import json
import threading
from collections import deque
from http.server import HTTPServer

from tests.benchmarks.cost import protocols
from tests.benchmarks.cost.billing import AnthropicCache, Json, OpenAiCache, Usage, count_tokens
from tests.benchmarks.cost.protocols import Reply
from tests.benchmarks.cost.workload import Step
from tests.benchmarks.race.model_server import ModelRequestHandler, encode_event

ANSWER = "I read the code involved, made the change and ran the tests, which pass. " * 14  # about 250 tokens
_COMMAND_ARGUMENTS = {"run_command": "command", "bash": "command", "Bash": "command", "exec_command": "cmd"}
_REFRESH_INTERVAL_S = 270


class BillingServer(HTTPServer):
    def __init__(self, vendor: str) -> None:
        super().__init__(("127.0.0.1", 0), _BillingHandler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.cache = AnthropicCache() if vendor == "anthropic" else OpenAiCache()
        self.now = 0.0
        self.steps: deque[Step] = deque()
        self.usages: list[Usage] = []
        self.reread_count = 0
        self.first_request_bytes = 0
        self.result_sizes: dict[str, int] = {}  # by call ID, when each result first arrived
        self._call_ids: dict[str, str] = {}  # the latest call that has each command's output
        self._last_request: Json = {}
        threading.Thread(target=self.serve_forever, daemon=True).start()

    @property
    def cost_usd(self) -> float:
        return sum(map(self.cache.compute_cost, self.usages))

    def advance_clock(self, pause_s: int, refresh_limit_s: int) -> None:
        """Advance the clock by `pause_s`, and bill a cache refresh at each interval up to `refresh_limit_s`."""
        for offset_s in range(_REFRESH_INTERVAL_S, min(pause_s, refresh_limit_s), _REFRESH_INTERVAL_S):
            self.usages.append(self.cache.process_request(self._last_request, self.now + offset_s))
        self.now += pause_s

    def answer_request(self, body: bytes) -> tuple[Reply, Usage]:
        request, reply_id = json.loads(body), f"call_{len(self.usages):024d}"
        if tool_names := protocols.list_tool_names(request):
            self._last_request, self.first_request_bytes = request, self.first_request_bytes or len(body)
        # A request without tools, such as one for a summary, is billed and does not consume a step.
        call = self._select_call(request, tool_names, reply_id) if tool_names and self.steps else None
        reply = Reply(reply_id, "" if call else ANSWER, call)
        output_tokens = count_tokens([protocols.REASONING, reply.text, call and call[1]])
        self.usages.append(self.cache.process_request(request, self.now)._replace(output=output_tokens))
        return reply, self.usages[-1]

    def _select_call(self, request: Json, tool_names: set[str], call_id: str) -> tuple[str, Json | str]:
        """Return the next step's call, or first a call that gets back the output that the step depends on."""
        sizes = protocols.measure_results(request)
        self.result_sizes = sizes | self.result_sizes
        command = self.steps[0].dependency
        if command and sizes.get(source_id := self._call_ids[command], 0) < self.result_sizes[source_id] / 2:
            self.reread_count += 1
            self._call_ids[command] = call_id
            if "recall_output" in tool_names and source_id in sizes:
                return "recall_output", {"id": source_id}
        else:
            command = self.steps.popleft().command
            self._call_ids[command] = call_id
        for name in tool_names & _COMMAND_ARGUMENTS.keys():
            return name, {_COMMAND_ARGUMENTS[name]: command}
        # Codex offers its shell only as a function in a script.
        return "exec", f"text((await tools.exec_command({json.dumps({'cmd': command})})).output)"


class _BillingHandler(ModelRequestHandler):
    protocol_version = "HTTP/1.0"  # one request for each connection, so the server can handle them in order

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"]))
        encoders = {"messages": protocols.iter_messages_events, "responses": protocols.iter_responses_events}
        if not (iter_events := encoders.get(self.path.partition("?")[0].rpartition("/")[2])):
            return self.send_json({"error": {"message": "not found"}}, 404)
        events = iter_events(*self.server.answer_request(body), json.loads(body)["model"])
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        self.wfile.write(b"".join(map(encode_event, events)))
        return None
