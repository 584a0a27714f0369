"""Dummy secrets, generated from a seed so that secret scanners find none in the repository."""

import random
import string

_generator = random.Random(0)


def generate_token(length):
    return "".join(_generator.choices(string.ascii_letters + string.digits, k=length))


GITHUB_TOKEN = "ghp_" + generate_token(36)
OPENAI_KEY = "sk-proj-" + generate_token(60)
AWS_SECRET = generate_token(40)
PRIVATE_KEY_LINES = [*(generate_token(70) for _ in range(5)), generate_token(20) + "=="]
PRIVATE_KEY = "\n".join(["-----BEGIN {0} KEY-----", *PRIVATE_KEY_LINES, "-----END {0} KEY-----\n"]).format(
    "OPENSSH PRIVATE"
)
