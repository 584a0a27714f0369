import pytest

from tests.support.session_harness import write_files
from workbench.compare.default_model import save_default_model
from workbench.config.loader import load_settings
from workbench.config.trust import trust_project
from workbench.core.errors import ConfigError


def save_default(project, spec, flags=None):
    return save_default_model(project, load_settings(project, flags or {}), spec)


def test_the_default_applies_at_the_next_launch_and_replaces_the_previous_one(harness, project):
    save_default(project, "openai/gpt-x@high")
    settings = load_settings(project)
    assert (settings.provider, settings.model, settings.effort) == ("openai", "gpt-x", "high")

    save_default(project, "lab/org/b")
    settings = load_settings(project)
    assert (settings.provider, settings.model, settings.effort) == ("lab", "org/b", None)


@pytest.mark.parametrize("files", [{".omd/config.yaml": "mode: auto\n"}, {".omd/tools/tool.py": "x = 1\n"}])
def test_saving_keeps_trust_but_never_grants_it_to_other_content(harness, project, files):
    write_files(project, files)
    assert save_default(project, "lab/b").needs_trust
    assert (load_settings(project).model, load_settings(project).mode) == ("a", "ask")

    trust_project(project)
    assert not save_default(project, "lab/c").needs_trust
    assert load_settings(project).model == "c"


def test_what_would_defeat_the_default_is_reported(harness, project, monkeypatch):
    with pytest.raises(ConfigError, match="only for this window"):
        save_default(project, "openai/x", {"provider": "openai", "base_url": harness.server.url})
    monkeypatch.setenv("OMD_DEFAULT_PROVIDER", "openai")
    assert save_default(project, "lab/b").overriding_origin == "$OMD_DEFAULT_PROVIDER"
