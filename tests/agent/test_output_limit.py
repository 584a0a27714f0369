import pytest

from tests.support.loop_harness import make_command_call, make_read_call
from tests.support.session_harness import SessionHarness


@pytest.mark.parametrize(("context_window", "expected_limit"), [(16_000, 8_000), (1_000_000, 100_000)])
def test_reads_searches_and_commands_share_a_limit_sized_to_the_window(project, server, context_window, expected_limit):
    (project / "f").write_text("".join(f"{number:049}\n" for number in range(4500)))
    flags = {
        "providers": {"openai": {"context_window": context_window}},
        "tools": ["read_fragment", "search_text", "run_command"],
    }
    with SessionHarness(project, server, **flags) as harness:
        search_call = "search_text", {"pattern": "00$", "context": 50}
        results = harness.run_tool_calls([make_read_call("f"), make_command_call("cat f"), search_call])
    assert [len(result) for result in results] == pytest.approx([expected_limit] * 3, abs=300)
    assert "read_output" not in results[1]
