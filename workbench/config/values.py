"""Represents settings as a flat list of validated values, each with its origin."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from typing import Annotated, Any, Literal, get_args, get_origin, get_type_hints
lazy from difflib import get_close_matches

import msgspec

from workbench.config.schema import ModelSpec, ProviderName, RuleList, SettingsSchema, VendorName
from workbench.core.approval import PermissionMode
from workbench.core.errors import ConfigError
from workbench.core.text import BOOLEAN_BY_WORD
from workbench.providers.vendors import find_vendor, get_vendors_by_alias
lazy from workbench.policy.rules import parse_rule

SettingKey = tuple[str, ...]
_SECRET_NAMES = {"api_key", "apikey", "api_token", "key", "token"}


class SettingValue(msgspec.Struct, frozen=True):
    key: SettingKey
    value: Any
    origin: str  # a file and line, a variable, or the command line

    @property
    def dotted_key(self) -> str:
        return ".".join(self.key)


class InvalidSettingError(ConfigError):
    """A setting is invalid. The caller prefixes the message with the file or flag."""


def flatten_settings(data: Any, get_origin_label: Callable[[SettingKey], str]) -> list[SettingValue]:
    """Validate the nested settings `data` and return one entry per value.

    Strings are converted to the type that the schema declares, so `model: 1.10` stays "1.10".
    """

    @contextmanager
    def prefix_errors(raw_key: SettingKey) -> Iterator[None]:
        try:
            yield
        except InvalidSettingError as error:
            raise ConfigError(f"{get_origin_label(raw_key)}: {error}") from None

    def walk_section(value_type: Any, value: Any, key: SettingKey, raw_key: SettingKey) -> Iterator[SettingValue]:
        if value is None:
            return
        with prefix_errors(raw_key):
            if not is_section(value_type):
                yield SettingValue(key, convert_value(value_type, value, key), get_origin_label(raw_key))
                return
            if not isinstance(value, Mapping):
                raise InvalidSettingError(f"{'.'.join(key) or 'The file'} must hold `key: value` lines.")
        seen = set()
        for raw_name, item in value.items():
            with prefix_errors((*raw_key, raw_name)):
                name, child_type = resolve_child_key(value_type, raw_name, key)
                if name in seen:
                    raise InvalidSettingError(f"{name} is set twice. Keep one.")
            seen.add(name)
            yield from walk_section(child_type, item, (*key, name), (*raw_key, raw_name))

    return list(walk_section(SettingsSchema, data, (), ()))


def nest_values(values: Iterable[tuple[SettingKey, Any]]) -> dict[str, Any]:
    tree: dict[str, Any] = {}
    for key, value in values:
        section = tree
        for name in key[:-1]:
            section = section.setdefault(name, {})
        section[key[-1]] = value
    return tree


def parse_key(dotted: str) -> tuple[SettingKey, Any]:
    """Return the key and the type that `dotted` names. The schema delimits names with dots, such as
    `openai/gpt-5.4`.
    """
    segments, value_type, key = dotted.split("."), SettingsSchema, SettingKey()
    while segments:
        length = _count_name_segments(get_args(value_type)[1], segments) if get_origin(value_type) is dict else 1
        name, value_type = resolve_child_key(value_type, ".".join(segments[:length]), key)
        key, segments = (*key, name), segments[length:]
    return key, value_type


def is_section(value_type: Any) -> bool:
    return get_origin(value_type) is dict or bool(get_field_types(value_type))


def is_text_type(value_type: Any) -> bool:
    return _unwrap_annotated(value_type)[0] is str


@cache
def get_field_types(value_type: Any) -> dict[str, Any]:
    if not (isinstance(value_type, type) and issubclass(value_type, msgspec.Struct)):
        return {}
    hints = get_type_hints(value_type, include_extras=True)
    return {name: _unwrap_optional(hints[name]) for name in value_type.__struct_fields__}


def resolve_child_key(section_type: Any, raw_name: str, parent: SettingKey) -> tuple[str, Any]:
    """Return the canonical name and the type of the key `raw_name` in `section_type`."""
    if get_origin(section_type) is dict:
        name_type, child_type = get_args(section_type)
        return convert_value(name_type, raw_name, (f"Each name under {'.'.join(parent)}",)), child_type
    name = re.sub(r"[- ]|(?<=[a-z])(?=[A-Z])", "_", raw_name.strip()).lower()
    if name not in get_field_types(section_type):
        raise InvalidSettingError(_describe_unknown_key(name, section_type, parent))
    return name, get_field_types(section_type)[name]


def convert_value(value_type: Any, value: Any, key: SettingKey) -> Any:
    """Convert `value` to `value_type`, or raise an InvalidSettingError that names `key`."""
    base, meta = _unwrap_annotated(value_type)
    try:
        return _validate_value(value_type, msgspec.convert(_coerce_value(value, value_type, base, meta), value_type))
    except ConfigError as error:
        raise InvalidSettingError(str(error)) from None
    except ValueError, KeyError, msgspec.ValidationError:
        # The value is not quoted: it may be a key that was pasted into the wrong setting.
        raise InvalidSettingError(f"{'.'.join(key)} must be {meta.description or _describe_type(base)}.") from None


def normalize_provider_name(raw_name: str) -> str:
    name = raw_name.strip().lower()
    return vendor.name if (vendor := get_vendors_by_alias().get(name)) else name


def _validate_value(value_type: Any, value: Any) -> Any:
    if value_type == RuleList:
        for rule in value:
            parse_rule(rule)
    return find_vendor(value).name if value_type == VendorName else value


def _coerce_value(value: Any, value_type: Any, base: Any, meta: msgspec.Meta) -> Any:
    if not isinstance(value, str):
        return [item for item in value if item is not None] if isinstance(value, list) else value
    text = value.strip()
    if value_type == ProviderName:
        return normalize_provider_name(text)
    if value_type == ModelSpec:
        provider, slash, model = text.partition("/")
        return normalize_provider_name(provider) + slash + model
    if get_origin(base) is tuple:
        return [item.strip() for item in (text.split(",") if meta.extra else [text]) if item.strip()]
    if base is bool:
        return BOOLEAN_BY_WORD[text.lower()]
    if base in (int, float):
        return base(text.removeprefix("$"))
    return text.lower() if _list_choices(base) else text


def _unwrap_annotated(value_type: Any) -> tuple[Any, ...]:
    return get_args(value_type) if get_origin(value_type) is Annotated else (value_type, msgspec.Meta())


def _unwrap_optional(value_type: Any) -> Any:
    return get_args(value_type)[0] if type(None) in get_args(value_type) else value_type


def _count_name_segments(child_type: Any, segments: list[str]) -> int:
    if not get_field_types(child_type):
        return len(segments)
    ends = (length for length in range(1, len(segments)) if segments[length] in get_field_types(child_type))
    # If no segment is a field name, treat a final alphabetic segment as a misspelled field.
    return next(ends, len(segments) - (len(segments) > 1 and segments[-1].replace("_", "").isalpha()))


def _list_choices(value_type: Any) -> tuple[str, ...]:
    if value_type is PermissionMode:
        return tuple(PermissionMode)
    return get_args(value_type) if get_origin(value_type) is Literal else ()


def _describe_type(value_type: Any) -> str:
    if choices := _list_choices(value_type):
        return f"one of {', '.join(choices)}"
    return {bool: "true or false", str: "text"}.get(value_type, "a list of text, such as [a, b]")


def _describe_unknown_key(name: str, section_type: Any, parent: SettingKey) -> str:
    if name in _SECRET_NAMES:
        return "Keys are not kept in settings. Run `omd-tui config set-provider NAME`, or use api_key_env."
    if not get_field_types(section_type):
        return f"{'.'.join(parent)} is a single value and has no keys under it."
    # A key at the wrong depth is as common as a misspelled one.
    all_keys = {key[-1]: key for key in iter_setting_keys()}
    candidates = all_keys | {field: (*parent, field) for field in get_field_types(section_type)}
    transposed = [field for field in candidates if sorted(field) == sorted(name)]
    nearest, *_ = (
        transposed
        or get_close_matches(name, candidates, 1, 0.85)
        or get_close_matches(name, get_field_types(section_type), 1, 0)
    )
    unknown_key, nearest_key = ".".join((*parent, name[:60])), ".".join(candidates[nearest])
    return f"There is no setting {unknown_key}. The nearest valid key is {nearest_key}."


def iter_setting_keys(section_type: Any = SettingsSchema, parent: SettingKey = ()) -> Iterator[SettingKey]:
    if get_origin(section_type) is dict:
        yield from iter_setting_keys(get_args(section_type)[1], (*parent, "NAME"))
    for name, child_type in get_field_types(section_type).items():
        yield from iter_setting_keys(child_type, (*parent, name))
        yield (*parent, name)
