from itertools import count

from workbench.system.disk_cache import load_cached
from workbench.system.paths import get_cache_directory


def test_a_value_is_recomputed_only_for_a_new_key_or_an_expired_or_corrupt_entry():
    compute = count().__next__

    assert [load_cached("numbers", key, int, compute) for key in (b"a", b"a", b"b")] == [0, 0, 1]
    assert load_cached("numbers", b"a", int, compute, is_expired=lambda value: value == 0) == 2
    for path in (get_cache_directory() / "numbers").iterdir():
        path.write_text('"text"')
    assert [load_cached("numbers", b"a", int, compute) for _ in range(2)] == [3, 3]


def test_a_value_is_returned_when_the_cache_cannot_be_written():
    get_cache_directory().mkdir(parents=True, exist_ok=True)
    (get_cache_directory() / "numbers").write_text("a file where the directory belongs")

    assert load_cached("numbers", "a", int, lambda: 7) == 7
