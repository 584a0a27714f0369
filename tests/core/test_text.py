from workbench.core.redaction import format_placeholder, mask_credentials, register_credential
from workbench.core.text import format_count


def test_credential_that_contains_another_is_masked_completely():
    for key in ("password1", "user:password1:pepper", "user:password1"):
        register_credential(key)
    assert mask_credentials("<user:password1:pepper>") == f"<{format_placeholder('user:password1:pepper')}>"


def test_a_count_has_the_plural_of_its_noun():
    counts = [format_count(1, "directory"), format_count(2, "directory"), format_count(1_000, "key")]
    assert counts == ["1 directory", "2 directories", "1,000 keys"]
