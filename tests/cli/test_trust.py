import pytest

from tests.support.settings import write_settings
from workbench.config.trust import is_trusted

pytest_plugins = ["tests.support.subcommands"]


def test_trust_prints_values_unredacted_and_escaped(subcommand, project):
    write_settings(r'providers: {a: {api_key_command: "x?key=;touch${IFS}m\r\e[2K\u202esafe"}}', project)
    status, output = subcommand("trust")
    assert (status, is_trusted(project)) == (0, True)
    assert r"x?key=;touch${IFS}m\r\x1b[2K\u202esafe  runs this command" in output


@pytest.mark.parametrize(("typed", "trusted"), [("y\n", True), ("\n", False), ("", False)])
def test_trust_asks_for_confirmation_in_a_terminal(subcommand, project, typed, trusted):
    write_settings("mode: auto", project)
    status, _ = subcommand("trust", stdin=typed, terminal=True)
    assert (status == 0, is_trusted(project)) == (trusted, trusted)


def test_trust_can_be_revoked(subcommand, project):
    subcommand("trust", "--yes", terminal=True)
    assert is_trusted(project)
    subcommand("trust", "--revoke")
    assert not is_trusted(project)
