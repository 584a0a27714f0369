import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from msgspec.structs import replace

from tests.support.conversations import make_edit_events, make_turn_events, save_conversation
from tests.support.usage import query_total_cost
from workbench.core.errors import ConfigError, WorkbenchError
from workbench.core.events import ContextAdded, ConversationRewound, TurnFinished, TurnStarted
from workbench.core.messages import ImageAttachment
from workbench.core.redaction import register_credential
from workbench.session.conversation import Conversation
from workbench.system.paths import ensure_data_directory


def get_titles(records):
    return [record.title for record in records]


@pytest.mark.parametrize("text", ["CAFE", "caf", "tax café", "get_total", "total()", "购物", "c", "-tax", '"tax'])
def test_search_matches_query_variants(store, project, text):
    save_conversation(
        store, project, make_turn_events("first", "Café uses get_total() for 修复购物车"), make_turn_events("and tax?")
    )
    save_conversation(store, project, make_turn_events("other", "Nothing here."))
    assert get_titles(store.search_records(text, project)) == ["first"]


@pytest.mark.parametrize("text", ["apple OR pear", "apple NOT pear", "NEAR(apple red)", "text:apple", "{text}:apple"])
def test_query_syntax_is_treated_as_literal_text(store, project, text):
    save_conversation(store, project, make_turn_events("first", "apple red"))
    assert store.search_records(text) == []


@given(st.text(st.sampled_from('"*^:()-+ \0\x01\ud800a购') | st.characters()))
@example("a " * 5000)
def test_arbitrary_text_can_be_stored_and_searched(store, project, text):
    id = save_conversation(store, project, make_turn_events("first", text))
    assert store.search_records(f"{text[:9]} absent") == []
    assert store.load_preview(store.get_record(id), text, 3)


def test_title_matches_rank_first_and_other_projects_are_optional(store, project, tmp_path):
    store.rename_conversation(save_conversation(store, project, make_turn_events("one")), "Coupon bug")
    save_conversation(store, project, make_turn_events("two", "a coupon"))
    save_conversation(store, tmp_path, make_turn_events("three", "coupons"))
    assert get_titles(store.search_records("coupon", project)) == ["Coupon bug", "two"]
    assert get_titles(store.search_records("coupon")) == ["Coupon bug", "three", "two"]


def test_preview_highlights_matches_only_in_the_selected_conversation(store, project):
    id = save_conversation(store, project, make_turn_events("one", "a coupon here"), make_turn_events("two", "the end"))
    save_conversation(store, project, make_turn_events("coupon elsewhere"))
    assert [snippet.segments for snippet in store.load_preview(store.get_record(id), "coup", 5)] == [
        ["a ", "coupon", " here"]
    ]
    assert [snippet.text for snippet in store.load_preview(store.get_record(id), "", 2)] == ["two", "the end"]


def test_rewound_turn_is_removed_from_the_index_and_title(store, project):
    first = make_turn_events("regret", "gone")
    save_conversation(store, project, first, [ConversationRewound(first[0].id)], make_turn_events("better"))
    assert (store.search_records("regret"), store.search_records("gone"), get_titles(store.list_records())) == (
        [],
        [],
        ["better"],
    )


def test_an_internal_turn_is_the_title_only_until_there_is_a_prompt(store, project):
    internal_turn = [TurnStarted("c", "!ls", chore=True), TurnFinished("end_turn")]
    save_conversation(store, project, internal_turn)
    save_conversation(store, project, internal_turn, make_turn_events("real work"))
    assert get_titles(store.list_records()) == ["real work", "!ls"]


def test_a_conversation_is_found_by_id_prefix_or_name(store, project, tmp_path):
    here, there = (
        save_conversation(store, project, make_turn_events("a")),
        save_conversation(store, tmp_path, make_turn_events("b")),
    )
    for id in (here, there):
        store.rename_conversation(id, "My  Work")
    assert [store.find_record(text, project).id for text in (there, there[:8].upper(), " my work")] == [
        there,
        there,
        here,
    ]
    with pytest.raises(ConfigError, match=f"matches 2 conversations.*{there}"):
        store.find_record("my work", tmp_path / "elsewhere")
    for text in ("", "%", "nothing"):
        with pytest.raises(ConfigError, match="no conversation"):
            store.find_record(text, project)


def test_fork_is_searchable_and_has_zero_cost(store, database, project):
    second = make_turn_events("second")
    original = Conversation(
        store,
        project,
        lambda _: None,
        save_conversation(store, project, make_turn_events("first", "A", *make_edit_events()), second),
    )
    original.rename("work")
    copy = store.get_record(original.fork(before_turn=second[0].id))
    assert (copy.title, copy.cost_usd, query_total_cost(database), store.find_latest_id(project)) == (
        "work (fork)",
        0,
        0.75,
        copy.id,
    )
    assert (get_titles(store.search_records("first")), get_titles(store.search_records("second"))) == (
        ["work (fork)", "work"],
        ["work"],
    )


def test_delete_retains_only_usage_records(store, database, project):
    locks = set(ensure_data_directory("locks").iterdir())
    log = store.open_log(save_conversation(store, project, make_turn_events("first")))
    with pytest.raises(WorkbenchError, match="open in another window"):
        store.delete_conversation(log.id)
    log.close()
    store.delete_conversation(log.id)
    assert [database.fetch_rows(f"SELECT * FROM {name}") for name in ("conversations", "events", "passages")] == [
        []
    ] * 3
    assert (set(ensure_data_directory("locks").iterdir()), query_total_cost(database)) == (locks, 0.25)


def test_deleted_conversation_text_is_erased_from_disk(store, database, project):
    save_conversation(store, project, make_turn_events("another"))
    store.delete_conversation(save_conversation(store, project, make_turn_events("my password is zanzibar")))
    assert not any(b"zanzibar" in file.read_bytes() for file in database.path.parent.glob("omd.db*"))


def test_images_round_trip_even_if_their_base64_contains_a_key(store, project):
    register_credential("A" * 31)
    images = (ImageAttachment("a.png", "image/png", bytes(60) + bytes(range(256))),)
    id = save_conversation(
        store,
        project,
        make_turn_events("look", "Done.", ContextAdded("Image", "a", images=images), *make_edit_events(images=images)),
    )
    messages = Conversation(store, project, lambda _: None, id).history.messages
    assert (messages[1].images, messages[3].images) == (images, images)


def test_an_old_and_an_unreadable_conversation_are_both_still_listed(store, database, project):
    old = save_conversation(store, project, [replace(event, at=1.0) for event in make_turn_events("old")])
    broken = save_conversation(store, project, make_turn_events("broken"))
    database.fetch_rows("UPDATE events SET body = '{' WHERE conversation = ?", [broken])
    with pytest.raises(WorkbenchError, match=f"{broken} .* cannot be read"):
        Conversation(store, project, lambda _: None, broken)
    assert get_titles(store.list_records()) == ["broken", "old"]
    assert store.load_preview(store.get_record(broken), "", 1)[0].text == "Done."
    store.delete_conversation(broken)
    assert store.find_latest_id(project) == old
