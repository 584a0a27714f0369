"""The demo's model, which selects fixed replies according to the real results of its tool calls."""

from workbench.core.messages import AssistantMessage, ToolResult, UserMessage
from workbench.core.request import ModelRequest
from workbench.demo.sample_project import PARALLEL_DEMO_PROMPT, find_python_command
from workbench.providers.client import Client
from workbench.providers.scripted import Say, scripted_client
from workbench.session.extensions.shell import DESCRIPTION_PREFIX

_BUGGY_CODE = "        return max(with_tax(self.subtotal()) - self.coupon, 0)\n"
_FIXED_CODE = "        discounted = max(self.subtotal() - self.coupon, 0)\n        return with_tax(discounted)\n"
_MODULE_DOCSTRING = '"""A shopping cart. Money is in cents."""'
_NEWS_COMMAND = "echo '- A coupon now comes off before tax.' > NEWS.md"
_SUMMARY = """\
## Fixed

The coupon now comes off **before** tax:

```python
discounted = max(self.subtotal() - self.coupon, 0)
return with_tax(discounted)
```

| Cart | Coupon | Before | Now |
|---|--:|--:|--:|
| $10.00 | $2.00 | $10.00 | $9.60 |

All three tests pass. Try `/undo`, or press Tab and walk the timeline. Then press F6 for **Compare**, where three \
scripted models try to fix another bug and the tests check them. F6 again opens a benchmark. `/new` starts a \
second task, even during a run."""
_SHIPPING_REVIEW = """\
This conversation runs **beside** the first one. Press Ctrl+N to switch between them, even while I write, or Ctrl+S \
for an overview of both. An approval from either appears wherever you are, with its conversation's number.

## Shipping

`shipping()` charges $4.99 unless the subtotal is *above* $50.00:

| Subtotal | Charged | The tests expect |
|--:|--:|--:|
| $49.99 | $4.99 | $4.99 |
| $50.00 | $4.99 | free |

The comparison `subtotal > FREE_FROM` should be `>=`. I changed nothing: F6 lets three models try that fix."""


def create_demo_client(tokens_per_s: float | None = 90) -> Client:
    return scripted_client(_choose_reply, tokens_per_s)


def _choose_reply(request: ModelRequest) -> Say:
    messages = list(request.messages)
    if isinstance(messages[-1], UserMessage) and messages[-1].text.startswith(DESCRIPTION_PREFIX):
        messages.pop()  # the sandbox's description follows the first command, and is not a new prompt
    if isinstance(messages[-1], UserMessage) and messages[-1].text.startswith(PARALLEL_DEMO_PROMPT):
        return Say(_SHIPPING_REVIEW)
    if isinstance(messages[-1], UserMessage):
        return Say(
            "I'll look at how the total is worked out.",
            [("search_text", {"pattern": "coupon"}), ("read_fragment", {"path": "cart.py"})],
            reasoning="A wrong total with a coupon suggests the order of discount and tax. I should read the code.",
        )
    reply = next(message for message in reversed(messages) if isinstance(message, AssistantMessage))
    results = [message for message in messages[-len(reply.calls) :] if isinstance(message, ToolResult)]
    if _NEWS_COMMAND in reply.calls[-1].arguments:
        return Say(_SUMMARY)
    return _choose_reply_to_results(
        reply.calls[-1].name, "\n".join(result.text for result in results), results[-1].is_error
    )


def _choose_reply_to_results(tool: str, results: str, is_error: bool) -> Say:
    if results.startswith(("Denied", "Refused")):
        return Say("Understood, I have left that alone. Send any message to see the script again.")
    if tool == "read_fragment" and _BUGGY_CODE.strip() in results:
        new_docstring = _MODULE_DOCSTRING.replace("cents.", "cents; coupons come before tax.")
        edits = [
            (_BUGGY_CODE, _FIXED_CODE),
            *([(_MODULE_DOCSTRING, new_docstring)] if _MODULE_DOCSTRING in results else []),
        ]
        calls = [("edit_file", {"path": "cart.py", "old_text": old, "new_text": new}) for old, new in edits]
        return Say(
            "`total()` takes the coupon off *after* tax, so the customer is taxed on money they never pay.", calls
        )
    if tool != "run_command":
        return Say(
            "Now the tests.", [("run_command", {"command": f"{find_python_command()} -B -m unittest -v test_cart"})]
        )
    if is_error:
        return Say("The tests still fail: the fix to `total()` is not in. Send any message to try again.")
    return Say("They pass. Last, a release note.", [("run_command", {"command": _NEWS_COMMAND})])
