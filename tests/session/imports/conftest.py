from contextlib import closing

import pytest

from workbench.storage.conversations import ConversationStore
from workbench.storage.database import ConversationDatabase


@pytest.fixture
def store():
    with closing(ConversationDatabase()) as database:
        yield ConversationStore(database)
