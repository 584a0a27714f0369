import itertools
import subprocess
from contextlib import closing

import pytest

from tests.workspace.recording.harness import CommandRunner
from workbench.workspace.recording.probe import find_recording_obstacle


@pytest.fixture(scope="module")
def shared_runner():
    if obstacle := find_recording_obstacle():
        pytest.skip(obstacle)
    with closing(CommandRunner()) as runner:
        yield runner


@pytest.fixture
def root(tmp_path):
    directory = tmp_path.resolve() / "root"
    directory.mkdir()
    return directory


@pytest.fixture
def no_reflinks(tmp_path):
    """Skip on a file system with reflinks, where no copy counts towards `max_preserved_bytes`."""
    (tmp_path / "source").write_text("content")
    argv = ["cp", "--reflink=always", "source", "reflink"]
    if subprocess.run(argv, cwd=tmp_path, capture_output=True, check=False).returncode == 0:
        pytest.skip("the file system has reflinks")


@pytest.fixture
def start_command(shared_runner, root):
    indexes = itertools.count()

    def start(script, **options):
        return shared_runner.start_command(script, root, root.parent / f"recording-{next(indexes)}", **options)

    return start
