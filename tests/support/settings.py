"""Writing settings files for tests."""

from textwrap import dedent

from workbench.system.paths import get_config_path, get_project_config_path


def write_settings(text, project=None):
    """Write `text` to the settings file of `project`, or to the user's if it is None. Return the path."""
    file = get_project_config_path(project) if project else get_config_path()
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(text if isinstance(text, bytes) else dedent(text).lstrip("\n").encode())
    return file
