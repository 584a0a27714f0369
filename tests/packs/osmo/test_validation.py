from pathlib import Path

import pytest

from tests.support.subcommands import subcommand  # noqa: F401
from workbench.core.cancellation import CancelToken
from workbench.core.errors import ConfigError, ToolError
from workbench.packs.osmo import validation
from workbench.packs.osmo.worker import render_and_validate

TRAINING_TEMPLATE = (Path(__file__).parent / "train.yaml").read_text()
INVALID_TEMPLATE = """\
workflow:
  name: 9lives
  tasks:
  {% for n in range(3) %}
  - name: step-{{ n }}
    imag: alpine
    command: [run]
  {% endfor %}
  - name: Step_0
    image: alpine
    command: []
    resource: big
    inputs:
    - task: later
  - name: later
    image: alpine
    command: run
    files:
    - path: /a
extra: 1
"""


def list_issues(text, **values):
    return [(issue.line, issue.message) for issue in render_and_validate(text, values).issues]


def test_rendering_substitutes_values_and_preserves_runtime_tokens():
    result = render_and_validate(TRAINING_TEMPLATE, {"nodes": 3})
    assert not result.issues
    assert result.rendered.startswith("workflow:") and "default-values" not in result.rendered
    for text in ("name: node-2", "gpu: 4", '"{{output}}"', "{{input:0}}", "{{host:node-0}}", "{{host:node-2}}"):
        assert text in result.rendered


def test_every_issue_is_reported_once_at_its_source_line():
    expected = [
        (2, "name must be a name"),
        (5, "needs `image`"),
        (6, "imag is not a known key. Use image"),
        (9, "repeats Step_0"),
        (11, "command cannot be empty"),
        (12, "is big, which is not under `resources`"),
        (14, "is later, which must be defined before it"),
        (17, "command must be a list"),
        (19, "exactly one of `contents` and `localpath`"),
        (20, "extra is not a valid top-level key"),
    ]
    issues = list_issues(INVALID_TEMPLATE)
    assert [line for line, _ in issues] == [line for line, _ in expected]
    assert all(expected_text in message for (_, expected_text), (_, message) in zip(expected, issues, strict=True))


@pytest.mark.parametrize(
    ("old_text", "new_text", "line", "expected_text"),
    [
        ("{{ rank == 0 }}", "true", 17, "exactly one task with `lead: true`, and has 2"),
        ("task: prepare", "task: node-0", 25, "not in its own group"),
        ("name: prepare", "name: OSMO_ctrl", 11, "is reserved"),
        ("  groups:", "  tasks: [{name: a, image: b, command: [c]}]\n  groups:", 2, "one of `tasks` and `groups`"),
        ("gpus: 4", "gpus: many", 7, "must be a whole number"),
        ("{{output}}", "{{ output }}", 13, "without spaces"),
        ("python:3.12", "{{output}}", 12, "Quote a value"),
        ("{% endfor %}", "{% endif %}", 29, "not valid Jinja"),
        ("{{ tag }}", "{{ tag.__class__.__mro__ }}", 22, "unsafe"),
        ("{{ tag }}", "{{ 1 // 0 }}", 22, "zero"),
        ("  tag: latest", "  tag: latest\n\tbad: 1", 35, "not valid YAML"),
        ("default-values:", "version: 3\ndefault-values:", 31, "must be 2"),
    ],
)
def test_an_issue_has_a_line_number_and_a_reason(old_text, new_text, line, expected_text):
    assert any(
        issue_line == line and expected_text in message
        for issue_line, message in list_issues(TRAINING_TEMPLATE.replace(old_text, new_text))
    )


@pytest.mark.parametrize("text", ["", "workflow:", "workflow: [1]", "workflow:\n  tasks: [1, {inputs: 3, name: [a]}]"])
def test_a_malformed_document_has_issues(text):
    assert list_issues(text)


def test_one_error_lists_all_missing_required_values():
    issues = list_issues("workflow:\n  name: {{ a }}\n  pool: {{ b }}{{ c | default('') }}\n")
    assert [(line, message.split()[0]) for line, message in issues] == [(2, "a"), (3, "b")]


def test_rendering_has_time_and_size_limits(monkeypatch):
    with pytest.raises(ToolError, match="too large"):
        validation.validate_template("workflow: {{ 'a' * 6000000 }}", {}, {}, CancelToken())
    monkeypatch.setattr(validation, "RENDER_TIMEOUT_S", 0.3)
    with pytest.raises(ToolError, match="did not finish"):
        validation.validate_template(
            "workflow: {% for a in range(99999) %}" * 2 + "{% endfor %}" * 2, {}, {}, CancelToken()
        )


def test_render_command_accepts_typed_values_in_any_encoding(subcommand, project):  # noqa: F811
    (project / "a.yaml").write_bytes(TRAINING_TEMPLATE.replace("\n", "\r\n").encode("utf-16"))
    status, output = subcommand("osmo", "render", "a.yaml", "--set", "nodes=1", "gpus=8", "--set-string", "tag=1.10")
    assert status == 0
    assert "gpu: 8\n" in output and "trainer:1.10\n" in output and "name: node-1" not in output


def test_validate_command_reports_the_validation_result(subcommand, project):  # noqa: F811
    (project / "good.yaml").write_text(TRAINING_TEMPLATE)
    (project / "bad.yaml").write_text(INVALID_TEMPLATE)
    status, output = subcommand("osmo", "validate", "good.yaml")
    assert status == 0 and "8 GPUs in 3 tasks" in output
    status, output = subcommand("osmo", "validate", "bad.yaml")
    assert status == 1 and output.startswith("bad.yaml:2: ")
    with pytest.raises(ConfigError, match="no file"):
        subcommand("osmo", "validate", "absent.yaml")
