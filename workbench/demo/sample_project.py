"""The demo's sample project, with failing tests for two bugs: one for the conversation, one for the comparison."""

import os
import shlex
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from workbench.demo.checkout_bugs import CHECKOUT_BUGS, build_checkout_files

DEMO_PROMPT = "The cart total is wrong when there is a coupon. Please fix it."
PARALLEL_DEMO_PROMPT = "Review how shipping is charged."  # the draft of each further conversation

SAMPLE_FILES = {
    "README.md": "# Shop\n\nA shopping cart. Run the tests with `python -m unittest`.\n",
    ".gitignore": "__pycache__/\n",
    "cart.py": '''\
"""A shopping cart. Money is in cents."""

from dataclasses import dataclass, field

TAX_RATE = 0.20


def with_tax(cents):
    return round(cents * (1 + TAX_RATE))


@dataclass
class Cart:
    prices: list = field(default_factory=list)
    coupon: int = 0

    def add(self, price, quantity=1):
        self.prices += [price] * quantity

    def subtotal(self):
        return sum(self.prices)

    def total(self):
        return max(with_tax(self.subtotal()) - self.coupon, 0)
''',
    "test_cart.py": """\
import unittest

from cart import Cart


class CartTest(unittest.TestCase):
    def test_tax_is_added(self):
        self.assertEqual(Cart([1000]).total(), 1200)

    def test_coupon_comes_off_before_tax(self):
        self.assertEqual(Cart([1000], coupon=200).total(), 960)

    def test_total_is_never_negative(self):
        self.assertEqual(Cart([100], coupon=500).total(), 0)
""",
    "shipping.py": '''\
"""What delivery costs, in cents."""

FEE = 499
FREE_FROM = 5000


def shipping(subtotal):
    return 0 if subtotal > FREE_FROM else FEE
''',
    "test_shipping.py": """\
import unittest

from shipping import shipping


class ShippingTest(unittest.TestCase):
    def test_free_from_fifty_dollars(self):
        self.assertEqual(shipping(5000), 0)

    def test_a_cent_less_pays(self):
        self.assertEqual(shipping(4999), 499)
""",
    **build_checkout_files(len(CHECKOUT_BUGS)),
}


def find_python_command() -> str:
    return "python3" if shutil.which("python3") else shlex.quote(sys.executable)


def write_sample_files(root: Path) -> None:
    for name, text in SAMPLE_FILES.items():
        (root / name).write_text(text, newline="\n")


@contextmanager
def create_sample_project() -> Iterator[Path]:
    """Yield the root of a temporary sample project.

    `OMD_HOME` is temporary too, so the demo neither reads the user's settings nor writes to their database.
    """
    with tempfile.TemporaryDirectory(prefix="omd-demo-", ignore_cleanup_errors=True) as name:
        os.environ["OMD_HOME"] = str(Path(name, "home"))
        root = Path(name, "shop").resolve()
        root.mkdir()
        write_sample_files(root)
        yield root
