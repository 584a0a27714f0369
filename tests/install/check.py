"""Smoke-tests an installation that has no extras, outside its source tree. `tests/install/run` creates the
installations.
"""

import os
import re
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support import terminal_harness
from tests.support.loop_harness import make_command_call, make_write_call
from tests.support.model_server import ModelServer, Say

IMPORT_MEDIA_EXTRA = (
    "from workbench.core.extras import require_extra as load; load('media', 'PIL'); load('media', 'google.genai')"
)


def get_output(*command):
    return subprocess.check_output(command, stdin=subprocess.DEVNULL, text=True)


def check_installed_files(environment, source):
    [package] = environment.glob("lib/*/site-packages/workbench")
    tracked = get_output("git", "-C", source, "ls-files", "workbench", "themes").splitlines()
    missing = [name for name in tracked if not (package / name.removeprefix("workbench/")).is_file()]
    assert tracked and not missing, missing


def check_demo():
    with terminal_harness.TerminalHarness("--demo", cwd=".") as terminal:
        for expected_text, keys in [
            ("DEMO: scripted model", "\r"),
            ("Apply this change?", "y"),
            *((prompt, "y") for prompt in terminal_harness.list_demo_command_prompts()),
            ("2 files changed", "\x11"),
        ]:
            terminal.wait_for_text(expected_text)
            terminal.type(keys)
        assert terminal.wait_for_exit() == 0


def check_protocols():
    for wire in ("chat", "responses", "messages"):
        with ModelServer() as server:
            server.script(
                Say(calls=[make_write_call(f"{wire}.txt", wire), make_command_call(f"cat {wire}.txt")]), Say("Done.")
            )
            model = ["--base-url", server.url, "--model", "mock", "--wire", wire]
            assert get_output(*terminal_harness.COMMAND, "-p", "go", "--mode", "edits", *model) == "Done.\n"
        assert Path(f"{wire}.txt").read_text() == wire


def check_missing_extra_hint(environment, installer_variables):
    """Check that the command in the error message for a missing extra installs that extra."""
    import_command = [environment / "bin/python", "-c", IMPORT_MEDIA_EXTRA]
    stderr = subprocess.run(import_command, capture_output=True, text=True).stderr
    command = re.findall("Run `(.+)`", stderr)[-1]
    subprocess.run([*shlex.split(command), "--quiet"], env=installer_variables, check=True)
    subprocess.run(import_command, check=True)


def main(environment, source):
    original_variables = dict(os.environ)
    terminal_harness.COMMAND[:] = [environment / "bin/omd-tui"]
    with tempfile.TemporaryDirectory() as home:
        os.environ.clear()
        os.environ.update(HOME=home, PATH=os.defpath, LANG="C.UTF-8", OPENAI_API_KEY="dummy-key")
        os.environ["PYTHON_KEYRING_BACKEND"] = "keyring.backends.fail.Keyring"
        os.chdir(tempfile.mkdtemp(dir=home))
        check_installed_files(environment, source)
        check_demo()
        check_protocols()
        assert "code-reviewer" in get_output(*terminal_harness.COMMAND, "skills", "list")
        check_missing_extra_hint(environment, original_variables)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
