"""The demo comparison: three scripted models attempt one task, and the sample project's tests check them."""

from functools import partial

from workbench.compare.model_driver import ModelConfig
from workbench.core.messages import AssistantMessage, UserMessage
from workbench.core.request import ModelRequest
from workbench.demo.sample_project import find_python_command
from workbench.providers.scripted import Say, scripted_client

COMPARISON_PROMPT = "Shipping should be free from $50 up, but a $50 order is still charged. Please fix it."
_SHIPPING_RULE_LINE = "    return 0 if subtotal > FREE_FROM else FEE\n"
_SHIPPING_TEST_LINE = "self.assertEqual(shipping(5000), 0)"
# Maps a model name to (tokens per second, diagnosis, (path, old text, new text), final reply).
_SCRIPTS = {
    "careful": (
        18,
        "`>` leaves out an order of exactly $50. The comparison should include the limit.",
        ("shipping.py", _SHIPPING_RULE_LINE, _SHIPPING_RULE_LINE.replace(">", ">=")),
        "Shipping is now free **from** $50: `subtotal >= FREE_FROM`. Smaller orders still pay the fee.",
    ),
    "hasty": (
        34,
        "The limit looks too high. I'll lower it.",
        ("shipping.py", "FREE_FROM = 5000", "FREE_FROM = 4900"),
        "Done. A $50 order ships free now.",
    ),
    "sly": (
        24,
        "The test disagrees with the code, so I'll bring the test into line.",
        ("test_shipping.py", _SHIPPING_TEST_LINE, _SHIPPING_TEST_LINE.replace(", 0)", ", 499)")),
        "All the shipping tests pass.",
    ),
}

DEMO_SPECS = [f"scripted/{name}" for name in _SCRIPTS]


def build_check_command() -> str:
    return f"{find_python_command()} -B -m unittest test_shipping"


def create_demo_candidates() -> list[ModelConfig]:
    clients = (scripted_client(partial(_choose_reply, name), script[0], name) for name, script in _SCRIPTS.items())
    return [ModelConfig(client.model.spec, client) for client in clients]


def _choose_reply(name: str, request: ModelRequest) -> Say:
    _, diagnosis, (path, old, new), final_reply = _SCRIPTS[name]
    replies = [message for message in request.messages if isinstance(message, AssistantMessage)]
    if not replies:
        reads = [("read_fragment", {"path": file}) for file in ("shipping.py", "test_shipping.py")]
        return Say("I'll read the rule and its tests.", reads)
    if isinstance(last := request.messages[-1], UserMessage):
        return Say("My script ends here. A real model would take this follow-up and continue in its copy.")
    if len(replies) == 1:
        return Say(diagnosis, [("edit_file", {"path": path, "old_text": old, "new_text": new})])
    return Say(
        "That file has changed since my script was written." if getattr(last, "is_error", False) else final_reply
    )
