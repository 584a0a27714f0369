"""Parses the YAML of a settings file, within limits on its size."""

from pathlib import Path
from typing import Any

import yaml
from yaml.reader import ReaderError

from workbench.config.values import SettingKey
from workbench.core.errors import ConfigError
from workbench.core.text import replace_lone_surrogates

MAX_VALUES = 50_000  # with aliases expanded
MAX_DEPTH = 10


class _BoundedLoader(yaml.SafeLoader):
    """A YAML loader that stops after MAX_VALUES nodes, to bound time and memory."""

    _node_count = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        self._node_count += 1
        if self._node_count > MAX_VALUES:
            raise RecursionError
        return super().compose_node(parent, index)


class YamlReader:
    """Parses YAML, leaving every scalar as a string, and records the line number of each key."""

    def __init__(self, file: Path) -> None:
        self._file = file
        self._line_by_key: dict[SettingKey, int] = {(): 1}
        self._value_count = 0

    def format_origin(self, key: SettingKey) -> str:
        return f"{self._file}:{self._line_by_key[key]}"

    def parse_content(self, content: str) -> Any:
        try:
            nodes = [self._convert_node(node, (), 0) for node in yaml.compose_all(content, _BoundedLoader)]
        except yaml.MarkedYAMLError as error:
            raise self._build_syntax_error(error) from None
        except ReaderError:
            raise ConfigError(f"{self._file} contains a control character.") from None
        except ValueError, OverflowError:
            raise ConfigError(f"{self._file} contains an escape that names no character. Use single quotes.") from None
        except RecursionError:
            raise self._build_size_error() from None
        documents = [node for node in nodes if node is not None]
        if len(documents) > 1:
            raise ConfigError(f"{self._file} contains more than one YAML document. Remove the `---` between them.")
        return documents[0] if documents else None

    def _convert_node(self, node: yaml.Node, key: SettingKey, depth: int) -> Any:
        self._value_count += 1
        if depth > MAX_DEPTH or self._value_count > MAX_VALUES:
            raise self._build_size_error()
        if isinstance(node, yaml.MappingNode):
            return self._convert_mapping(node, key, depth + 1)
        if isinstance(node, yaml.SequenceNode):
            return [self._convert_node(item, key, depth + 1) for item in node.value]
        return None if node.tag.endswith(":null") else replace_lone_surrogates(node.value)

    def _convert_mapping(self, node: yaml.MappingNode, key: SettingKey, depth: int) -> dict[str, Any]:
        merged_values: dict[str, Any] = {}
        explicit_values: dict[str, Any] = {}
        for name_node, value_node in sorted(node.value, key=lambda pair: not pair[0].tag.endswith(":merge")):
            if name_node.tag.endswith(":merge") and isinstance(value_node, yaml.MappingNode):
                merged_values |= self._convert_node(value_node, key, depth)
                continue
            name = str(self._convert_node(name_node, key, depth))
            self._line_by_key[*key, name] = name_node.start_mark.line + 1
            if not name.isprintable():
                raise ConfigError(
                    f"{self.format_origin((*key, name))}: The key {name!r} contains a non-printable character."
                )
            if name in explicit_values:
                raise ConfigError(f"{self.format_origin((*key, name))}: {name} is set twice. Keep one.")
            explicit_values[name] = self._convert_node(value_node, (*key, name), depth)
        return merged_values | explicit_values

    def _build_syntax_error(self, error: yaml.MarkedYAMLError) -> ConfigError:
        # PyYAML's own message quotes the line, which may hold a secret.
        is_unterminated = "flow" in str(error.context) or "scanning" in str(error.context)
        mark = (is_unterminated and error.context_mark) or error.problem_mark
        is_tab_error = "'\\t'" in str(error.problem)
        cause = "YAML takes spaces, not tabs" if is_tab_error else f"This is not valid YAML: {error.problem}"
        return ConfigError(f"{self._file}:{mark.line + 1 if mark else 1}: {cause}.")

    def _build_size_error(self) -> ConfigError:
        return ConfigError(f"{self._file} nests deeper than {MAX_DEPTH} levels or contains over {MAX_VALUES:,} values.")
