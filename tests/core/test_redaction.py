"""Which text counts as a secret, and how it is replaced."""

import base64
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.secrets import GITHUB_TOKEN, PRIVATE_KEY, PRIVATE_KEY_LINES, generate_token
from workbench.core.redaction import (
    format_placeholder,
    mask_credentials,
    redact_secrets,
    register_credential,
    register_value,
    reveal_secret,
    set_placeholder_key,
)
from workbench.core.text import truncate_output

HEX = random.Random(1).randbytes(32).hex()
TOKENS = [
    *(prefix + generate_token(48) for prefix in ["sk-", "sk-proj-", "sk-ant-api03-", "xai-", "gsk_", "hf_", "AIza"]),
    *(prefix + generate_token(36) for prefix in ["ghp_", "github_pat_", "glpat-", "npm_", "sk_live_", "xoxb-12-"]),
    "AKIA" + generate_token(16).upper(),
    "dop_v1_" + HEX,
    f"SG.{generate_token(22)}.{generate_token(43)}",
    f"eyJ{generate_token(30)}.eyJ{generate_token(40)}.{generate_token(43)}",
    base64.b64encode(PRIVATE_KEY.encode()).decode(),
]


@pytest.mark.parametrize("token", TOKENS, ids=lambda token: token[:10])
def test_a_well_known_format_is_redacted_in_any_context(token):
    for template in [
        "{}",
        "-{}\n",
        'x = "{}"',
        '"a\\n{}"',
        "?q=%20{}&b",
        "\x1b[32m{}",
        "https://{}@host",
        "键 {} 值",
        "12|{}\r\n",
    ]:
        expected = template.format(format_placeholder(token))
        assert redact_secrets(template.format(token)) == redact_secrets(expected) == expected


@pytest.mark.parametrize(
    ("template", "value"),
    [
        ("postgres://app:{}@db/app", "swordfish"),
        ("redis://:{}@cache", "p@ss:w0rd!"),
        ("https://{}@sentry.io/1", HEX[:32]),
        ("https://hooks.slack.com/services/{}", f"T0AB/B0CD/{generate_token(24)}"),
        ("Authorization: Bearer {}", generate_token(30)),
        ('aws_secret_access_key   = "{}"', generate_token(20) + "/" + generate_token(19)),
        ('db_password = "{}"', "Summer2024!"),
        ("DB_PASSWORD={}\n", "hunter2024"),
        ("  clientSecret: {}\n", generate_token(32)),
        ('{{"api_key": "{}"}}', "3f2b8c1e-9d4a-4f6b-8a2c-5e7d9b1f3a6c"),
        ('"{{\\"token\\": \\"{}\\"}}"', HEX),
        ("SECRET_KEY: str = '{}'", "django-insecure-" + generate_token(30)),
        ("postgres://app:{}@db/app", f"Xy7/{generate_token(18)}"),
        ("mongodb://app:{}@db/app", "examplE93kf8"),
        ("jdbc:postgresql://db/app?user=a&password={}", "Summer2024x"),
        ("  POSTGRES_PASSWORD: {}\n", "Summer2024!"),
        ("SECRET_KEY = '{}'", "django-insecure-k#8v$(2m%sx@q9!d_f&7w^z=1j*ph+b-3"),
        ('- name: DB_PASSWORD\n  value: "{}"', generate_token(24)),
        ('<add key="ApiKey" value="{}"/>', generate_token(24)),
        ("<password>{}</password>", generate_token(24)),
        ('os.environ.get("SECRET_KEY", "{}")', generate_token(24)),
        ('const API_KEY: &str = "{}";', generate_token(24)),
        ('API_KEY = (\n    "{}"\n)', generate_token(24)),
        ("${{DB_PASSWORD:-{}}}", generate_token(24)),
        ("mysql --password {} app", generate_token(24)),
        ("curl -u admin:{} host", generate_token(24)),
        ("Authorization: Token {}", HEX[:40]),
        ("./deploy_key:5:{}\n", generate_token(64)),
        ("AccountKey={};Endpoint=x", generate_token(86) + "=="),
    ],
)
def test_a_secret_is_recognised_by_its_context(template, value):
    expected = template.format(format_placeholder(value))
    assert redact_secrets(template.format(value)) == redact_secrets(expected) == expected


def test_both_keys_in_an_aws_credentials_download_are_redacted():
    keys = ["AKIA" + generate_token(16).upper(), generate_token(40)]
    assert redact_secrets(",".join(keys)) == ",".join(map(format_placeholder, keys))


def test_a_text_that_was_scanned_before_is_redacted_once_its_secret_is_registered():
    text = f"got {generate_token(24)}"
    assert redact_secrets(text) == text
    register_value(text[4:], "test")
    assert redact_secrets(text) == f"got {format_placeholder(text[4:])}"


def test_a_weak_password_in_one_text_is_not_redacted_in_others():
    assert "Summer2024!" not in redact_secrets('password = "Summer2024!"')
    assert redact_secrets('title = "Summer2024!"') == 'title = "Summer2024!"'


@pytest.mark.parametrize(
    "text",
    [
        f'"integrity": "sha512-{generate_token(86)}==", "key": "{HEX}"',
        f"golang.org/x/oauth2 v0.1.0 h1:{generate_token(43)}=",
        f"commit {HEX[:40]}",
        'class="sk-fading-circle-container-large" task-management-dashboard-v2-final',
        "password = form.cleaned_data.password1; token = sha256hash2b.hexdigest()",
        'password = "password123"\nAPI_KEY="your-api-key-here-12345"\ntoken: ${{ secrets.GITHUB_TOKEN }}',
        "postgres://postgres:postgres@db ssh://git@host:22/a https://u:${PASSWORD}@host http://host:8080/@me",
        'if line == "-----BEGIN RSA PRIVATE KEY-----": return parse_legacy_format(data)',
        f"-----BEGIN CERTIFICATE-----\n{generate_token(64)}\n-----END CERTIFICATE-----",
        "ghp_" + "x" * 36,
        f"uses: docker://node:20@sha256:{HEX}\nintegrity sha384-{generate_token(64)}\n",
        'login(password="testpass1234!"); { password: "#password" }',
    ],
)
def test_hashes_code_and_templates_are_not_redacted(text):
    assert redact_secrets(text) == text


@pytest.mark.parametrize("template", ["{}\n", "{}\r\n", "1234|{}\n", "+{}\n", "-{}\n", "keys/deploy:7:{}\n", "{}\\n"])
@pytest.mark.parametrize("part", [slice(None), slice(4), slice(-4, None)], ids=["whole", "head", "tail"])
def test_private_key_lines_are_redacted_and_line_prefixes_are_preserved(template, part):
    lines = PRIVATE_KEY.splitlines()[part]
    expected = [format_placeholder(line) if line in PRIVATE_KEY_LINES else line for line in lines]
    assert redact_secrets("".join(map(template.format, lines))) == "".join(map(template.format, expected))


def test_secret_detected_by_context_is_later_redacted_by_value():
    value = generate_token(24)
    assert redact_secrets(value) == value
    redact_secrets(f"api_key = '{value}'")
    assert redact_secrets(f"got {value}") == f"got {format_placeholder(value)}"


def test_a_registered_value_is_redacted_when_escaped_for_json_or_a_url():
    register_value('a"b/c 12345é', "test")
    redacted = redact_secrets('a"b/c 12345é a\\"b/c 12345\\u00e9 a%22b%2Fc%2012345%C3%A9')
    assert "12345" not in redacted and redacted.count("[redacted:") == 3


@pytest.mark.parametrize(
    "key", ["lm-studio", "ollama", "not-needed", "EMPTY", "anything", "sk-no-key-required", "placeholder"]
)
def test_dictionary_word_dummy_key_is_not_redacted(key):
    register_credential(key)
    assert redact_secrets(f'api_key="{key}"') == mask_credentials(f'api_key="{key}"') == f'api_key="{key}"'


def test_a_placeholder_depends_on_the_value_and_the_key():
    set_placeholder_key(b"one")
    first, other = format_placeholder("a"), format_placeholder("b")
    assert first == format_placeholder("a") != other
    set_placeholder_key(b"two")
    assert format_placeholder("a") != first


def test_only_the_revealed_secret_is_unredacted():
    reveal_secret(GITHUB_TOKEN)
    assert redact_secrets(f"{GITHUB_TOKEN} {TOKENS[0]}") == f"{GITHUB_TOKEN} {format_placeholder(TOKENS[0])}"


@pytest.mark.parametrize("length", [3, 10, 30])
def test_truncation_leaves_no_part_of_a_secret(length):
    assert truncate_output(f"a {GITHUB_TOKEN} b", length).startswith(f"a {format_placeholder(GITHUB_TOKEN)}\n[")


@given(
    st.lists(st.sampled_from([*TOKENS[:4], PRIVATE_KEY, 'password="', "://u:", "@h", '"', " ", "\n", "é", "\udcff"]))
)
def test_redaction_is_idempotent(pieces):
    redacted = redact_secrets("".join(pieces))
    assert redact_secrets(redacted) == redacted
