"""Benchmarks headless runs, the library, MCP calls, a comparison of six candidates and the dashboard."""

import os
import random
import statistics
import subprocess
import tempfile
import time
from contextlib import closing
from pathlib import Path

from tests.benchmarks.race.benchmark_run import BenchmarkRun, generate_markdown
from tests.benchmarks.race.model_server import MODEL, Reply
from tests.benchmarks.screen import measure_render_ms
from tests.support.model_server import ModelServer
from tests.support.session_harness import SessionHarness
from tests.support.usage import record_usage
from tests.tools.mcp.support import make_nonconforming_server
from workbench import Agent, Client, Model, make_file_tools
from workbench.core.usage import TokenUsage
from workbench.session.extensions.mcp_servers import McpExtension
from workbench.storage.database import ConversationDatabase


def measure_ms(run, function, *replies):
    """Queue `replies`, call `function`, and return its duration in milliseconds, excluding the mock server's time."""
    run.server.script.extend(replies)
    start = time.perf_counter()
    function()
    return (time.perf_counter() - start - sum(reply.server_s for reply in replies)) * 1000


def make_command_runner(run, *command):
    return lambda: subprocess.run(command, env=run.env, cwd=run.project, input=b"", capture_output=True, check=True)


def measure_scaling(run):
    agent = Agent(Client(Model(name=MODEL, url=run.server.url, api_token="none")), make_file_tools(run.project))
    interfaces = {
        "Headless": make_command_runner(run, *run.config.headless, "go"),
        "Library": lambda: agent.run("go", 2000),
    }
    for interface, function in interfaces.items():
        baseline_ms = min(measure_ms(run, function, Reply(["Done"])) for _ in range(3))
        for rounds in (100, 1000):
            reads = run.create_reads(rounds)
            yield (
                f"{interface}: a tool round, over {rounds:,}",
                (measure_ms(run, function, *reads, Reply(["Done"])) - baseline_ms) / rounds,
            )
        for tokens in (20_000, 200_000):
            reply = Reply(generate_markdown(run.rng, tokens))
            yield (
                f"{interface}: 1,000 tokens, over {tokens:,}",
                (measure_ms(run, function, reply) - baseline_ms) / tokens * 1000,
            )


def measure_claude_startup(run):
    headless = make_command_runner(run, *run.config.headless, "go", "--provider", "claude")
    yield (
        "Headless on Claude's protocol",
        statistics.median(measure_ms(run, headless, Reply(["Done"])) for _ in range(5)),
    )


def measure_comparison(run):
    def make_replies(count):
        return [Reply(generate_markdown(run.rng, 900), tokens_per_s=300) for _ in range(count)]

    program, *flags = run.config.interactive
    candidate_flags = [word for number in range(6) for word in ("--with", f"openai/model-{number}")]
    yield (
        "A reply paced to 3 s, alone",
        measure_ms(run, make_command_runner(run, *run.config.headless, "go"), *make_replies(1)),
    )
    yield (
        "Six of them in a comparison",
        measure_ms(run, make_command_runner(run, program, "compare", "go", *flags, *candidate_flags), *make_replies(6)),
    )


def measure_mcp_calls(run):
    flags = {"mcp_servers": {"s": make_nonconforming_server()}, "permissions": {"allow": ["mcp__s__look"]}}
    with ModelServer() as server, SessionHarness(run.project, server, **flags) as harness:
        harness.session.get_extension(McpExtension).servers["s"].startup_finished.wait()
        calls = [("mcp__s__look", {})] * 200
        yield (
            "An MCP call on stdio, with its checkpoint",
            measure_ms(run, lambda: harness.run_tool_calls(calls)) / len(calls),
        )


def measure_dashboard(run):
    with closing(ConversationDatabase()) as database:
        for number in range(100_000):
            at, model = time.time() - number * 300, f"model-{number % 8}"
            record_usage(
                database, str(number // 50), f"/{number % 20}", at, model=model, usage=TokenUsage(900), cost_usd=0.01
            )
    run.env["OMD_HOME"], durations_ms = os.environ["OMD_HOME"], []
    for _ in range(5):
        with run.start_program():
            run.wait_until_idle()
            durations_ms.append(measure_render_ms(run, "\x1b[15~", "model-7"))
    yield "Opening the dashboard over 100,000 requests", statistics.median(durations_ms)


if __name__ == "__main__":
    print("| Work | ms |\n|---|--:|")
    for measure in (measure_scaling, measure_claude_startup, measure_comparison, measure_mcp_calls, measure_dashboard):
        with tempfile.TemporaryDirectory() as directory:
            os.environ["OMD_HOME"] = f"{directory}/omd"
            for name, ms in measure(BenchmarkRun("omd", Path(directory).resolve(), random.randrange(10**6))):
                print(f"| {name} | {ms:,.{1 if ms < 100 else 0}f} |", flush=True)
