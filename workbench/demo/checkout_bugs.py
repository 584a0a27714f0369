"""The bugs that the sample project's `checkout.py` once had. The fix of each is a commit, and so a benchmark task."""

from typing import NamedTuple


class CheckoutBug(NamedTuple):
    """A one-line function, with its expression before the fix, after it, and after a plausible but wrong fix."""

    subject: str
    description: str
    signature: str
    buggy_code: str
    fixed_code: str
    wrong_code: str
    examples: dict[str, object]  # the expected result for each argument list

    @property
    def function_name(self) -> str:
        return self.signature.partition("(")[0]


CHECKOUT_BUGS = [
    CheckoutBug(
        "Show prices with two decimals",
        "A price of 1250 cents appears as $12.5.",
        "format_price(cents)",
        'f"${cents / 100}"',
        'f"${cents / 100:.2f}"',
        'f"${cents / 100}0"',
        {"1250": "$12.50", "1299": "$12.99"},
    ),
    CheckoutBug(
        "Accept postcodes in lower case",
        "A postcode is compared in capitals, however it was typed.",
        "clean_postcode(text)",
        "text.strip()",
        "text.strip().upper()",
        "text.strip().title()",
        {"' ab1 2cd '": "AB1 2CD"},
    ),
    CheckoutBug(
        "Count a partly filled box",
        "Seven items in boxes of six need two boxes.",
        "count_boxes(items, size)",
        "items // size",
        "-(-items // size)",
        "items // size + 1",
        {"7, 6": 2, "12, 6": 2},
    ),
    CheckoutBug(
        "Allow a return on day 30",
        "The last day of the return period is refused.",
        "can_return(days)",
        "days < 30",
        "days <= 30",
        "days < 32",
        {"30": True, "31": False},
    ),
    CheckoutBug(
        "Never report negative stock",
        "Overselling should leave a stock of zero.",
        "count_stock(stock, sold)",
        "stock - sold",
        "max(stock - sold, 0)",
        "abs(stock - sold)",
        {"3, 5": 0, "5, 3": 2},
    ),
    CheckoutBug(
        "Hide all but 4 card digits",
        "Receipts show too much of the card number.",
        "mask_card(number)",
        '"****" + number[4:]',
        '"****" + number[-4:]',
        '"****" + number[12:]',
        {"'0000111122223333'": "****3333", "'000011112222333'": "****2333"},
    ),
    CheckoutBug(
        "Give points for whole dollars",
        "An order of $19.99 should earn 19 points.",
        "count_points(cents)",
        "round(cents / 100)",
        "cents // 100",
        "round(cents / 100) - 1",
        {"1999": 19, "1900": 19},
    ),
    CheckoutBug(
        "Fix the plural of one item",
        'The cart says "1 items".',
        "format_items(count)",
        'f"{count} items"',
        '"1 item" if count == 1 else f"{count} items"',
        '"1 item" if count <= 1 else f"{count} items"',
        {"1": "1 item", "0": "0 items"},
    ),
]


def build_checkout_files(fixed_count: int) -> dict[str, str]:
    """Return `checkout.py` and its tests as they were once the first `fixed_count` bugs had been fixed."""
    source = '"""Helpers for the checkout page."""\n'
    tests = "import unittest\n\nimport checkout\n\n\nclass CheckoutTest(unittest.TestCase):\n"
    tests += '    """One test for each fixed bug."""\n'
    for index, bug in enumerate(CHECKOUT_BUGS):
        source += f"\n\ndef {bug.signature}:\n    return {bug.fixed_code if index < fixed_count else bug.buggy_code}\n"
    for bug in CHECKOUT_BUGS[:fixed_count]:
        tests += f"\n    def test_{bug.function_name}(self):\n"
        for arguments, expected in bug.examples.items():
            tests += f"        self.assertEqual(checkout.{bug.function_name}({arguments}), {expected!r})\n"
    return {"checkout.py": source, "test_checkout.py": tests}
