from contextlib import closing

import pytest

from tests.support.undo_harness import TEXT, UndoHarness


@pytest.fixture
def text_file(project):
    (project / "a").write_text(TEXT)
    return project / "a"


@pytest.fixture
def harness(project, text_file):
    with closing(UndoHarness(project)) as harness:
        yield harness
