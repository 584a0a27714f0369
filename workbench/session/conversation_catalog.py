"""Finds and lists the saved conversations together with those of other agents that can be imported."""

from pathlib import Path

from workbench.storage.conversations import (
    ConversationNotFoundError,
    ConversationRecord,
    ConversationStore,
    split_query,
)
from workbench.storage.search_index import SearchSnippet
lazy from workbench.session.imports.importer import ConversationImporter, ImportPlan
lazy from workbench.session.imports.transcripts import read_last_messages


def resolve_conversation(store: ConversationStore, reference: str, root: Path) -> ConversationRecord:
    """Find the conversation to resume for `reference`. One of another agent is imported or updated first."""
    try:
        record = store.find_record(reference, root)
    except ConversationNotFoundError:
        if reference.strip() and (imported_record := ConversationImporter(store, root).import_by_id(reference)):
            return imported_record
        raise
    if record.origin:
        ConversationImporter(store, root).refresh_conversation(record.id)
    return record


class ConversationCatalog:
    """The conversations that the picker offers in the project at `root`. Call its methods on a worker thread."""

    def __init__(self, store: ConversationStore, root: Path) -> None:
        self._store, self._root = store, root
        self._unsaved_plans: dict[str, ImportPlan] = {}  # by conversation id; replaced, never mutated

    def discover_transcripts(self) -> bool:
        """Add the other agents' conversations to later searches, and return whether there are any to add."""
        plans = ConversationImporter(self._store, self._root).list_unsaved_plans()
        self._unsaved_plans = {plan.record.id: plan for plan in plans}
        return bool(self._unsaved_plans)

    def is_saved(self, record: ConversationRecord) -> bool:
        return record.id not in self._unsaved_plans

    def search_records(self, text: str, all_projects: bool) -> list[ConversationRecord]:
        """Return the conversations that match `text`. An unsaved one matches by its title, first prompt or origin."""
        words = split_query(text)

        def contains_words(label: str) -> bool:
            return all(word in label.lower() for word in words)

        unsaved_records = (plan.record for plan in self._unsaved_plans.values())
        records = self._store.search_records(text, None if all_projects else self._root)
        records += [each for each in unsaved_records if contains_words(f"{each.name} {each.opening} {each.origin}")]
        return sorted(records, key=lambda record: (not contains_words(record.title), -record.updated_at))

    def load_preview(self, record: ConversationRecord, text: str, max_snippets: int) -> list[SearchSnippet]:
        if plan := self._unsaved_plans.get(record.id):
            return read_last_messages(plan.overview.transcript)[-max_snippets:]
        return self._store.load_preview(record, text, max_snippets)

    def ensure_saved(self, record: ConversationRecord) -> None:
        """Import `record` if it is not saved yet."""
        if plan := self._unsaved_plans.get(record.id):
            importer = ConversationImporter(self._store, self._root)
            importer.execute_plan(importer.plan_import(plan.overview.transcript))
            self._unsaved_plans = {id: other for id, other in self._unsaved_plans.items() if other is not plan}

    def rename_conversation(self, record: ConversationRecord, name: str) -> None:
        self.ensure_saved(record)
        self._store.rename_conversation(record.id, name)
