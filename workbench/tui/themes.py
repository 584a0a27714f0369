"""Loads themes, which are YAML files that assign a colour to each role."""

import re
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import msgspec
from rich.style import Style
from textual.app import App
from textual.theme import Theme
lazy import yaml

from workbench.config.settings_file import normalize_keys
from workbench.core.errors import ConfigError
from workbench.system.disk_cache import load_cached
from workbench.system.paths import get_config_directory

_PACKAGE_DIRECTORY = Path(__file__).parent.parent
# The themes are inside the package in a wheel, and beside it in a checkout.
THEMES_DIRECTORY = next(
    path for path in (_PACKAGE_DIRECTORY / "themes", _PACKAGE_DIRECTORY.parent / "themes") if path.is_dir()
)
_TEXT_ATTRIBUTES = ("bold", "italic", "underline", "strike", "reverse")
_MONOCHROME_ATTRIBUTES = {"selection": "reverse", "added_word": "underline", "removed_word": "underline"}
_HEX_COLOR_PATTERN = re.compile(r"#[0-9a-fA-F]{6}")


class ThemePalette(msgspec.Struct, frozen=True, eq=False, forbid_unknown_fields=True):
    """The contents of a theme file: a colour for each role, and whether the theme is dark."""

    dark: bool = True
    colours: dict[str, str] = {}

    def to_textual_theme(self, name: str) -> Theme:
        colors = self.colours
        return Theme(
            name,
            dark=self.dark,
            primary=colors["accent"],
            accent=colors["accent"],
            foreground=colors["text"],
            background=colors["background"],
            surface=colors["surface"],
            panel=colors["surface"],
            success=colors["success"],
            warning=colors["warning"],
            error=colors["error"],
            variables={
                "border-blurred": colors["faint"],
                "text-muted": colors["muted"],
                "input-selection-background": colors["selection"],
                "block-cursor-background": colors["selection"],
                "block-cursor-foreground": colors["text"],
            },
        )


def apply_theme(app: App[Any], name: str) -> None:
    """Switch `app` to the theme `name`. Raise `ConfigError` if the theme is missing or invalid."""
    app.register_theme(load_palette(name).to_textual_theme(name))
    app.theme = name


def list_theme_names() -> list[str]:
    return sorted(_find_theme_files())


@cache
def load_palette(name: str) -> ThemePalette:
    """Return the palette of the theme `name`. Raise `ConfigError` if it is missing or invalid.

    A user's theme inherits the colours that it omits from the built-in dark or light theme.
    """
    if (file := _find_theme_files().get(name.lower())) is None:
        raise ConfigError(f"There is no theme {name!r}. Choose one of: {', '.join(list_theme_names())}.")
    palette = _read_palette(file)
    if file.parent == THEMES_DIRECTORY:
        return palette
    base_colors = _read_palette(THEMES_DIRECTORY / ("dark.yaml" if palette.dark else "light.yaml")).colours
    for role, color in palette.colours.items():
        if role not in base_colors:
            raise ConfigError(f"{file}: there is no colour named {role}. The names are: {', '.join(base_colors)}.")
        if not _HEX_COLOR_PATTERN.fullmatch(color):
            raise ConfigError(f'{file}: {role} must be a colour in quotes, such as "#7cb0ff".')
    return ThemePalette(palette.dark, base_colors | palette.colours)


@lru_cache(4096)
def resolve_style(style: str, theme: str, is_monochrome: bool = False) -> Style:
    """Return the Rich style for `style`, a space-separated list of roles and attributes, in `theme`.

    The last colour takes precedence: "muted error" has the error colour. A colour may also be "#rrggbb" or
    "on_#rrggbb".
    """
    colors = load_palette(theme).colours
    words = ["text", "on_background", *style.split()]
    foreground = [word for word in words if word in colors or word.startswith("#")][-1]
    background = [word.removeprefix("on_") for word in words if word.startswith("on_")][-1]
    if foreground in ("muted", "comment") and background in ("selection", "added_word", "removed_word"):
        foreground = "text"  # dim text has too little contrast on these colours
    attributes = [word for word in words if word in _TEXT_ATTRIBUTES]
    if is_monochrome and background in _MONOCHROME_ATTRIBUTES:
        attributes.append(_MONOCHROME_ATTRIBUTES[background])
    return Style.parse(
        f"{' '.join(attributes)} {colors.get(foreground, foreground)} on {colors.get(background, background)}"
    )


def _find_theme_files() -> dict[str, Path]:
    paths = (
        path
        for directory in (THEMES_DIRECTORY, get_config_directory() / "themes")
        for path in sorted(directory.glob("*"))
    )
    return {path.stem.lower(): path for path in paths if path.suffix.lower() in (".yaml", ".yml")}


def _read_palette(file: Path) -> ThemePalette:
    try:
        content = file.read_bytes()
        return load_cached("themes", content, ThemePalette, lambda: _parse_palette(content))
    except (OSError, yaml.YAMLError, msgspec.ValidationError) as error:
        raise ConfigError(f"{file} is not a theme: {' '.join(str(error).split())}") from None


def _parse_palette(content: bytes) -> ThemePalette:
    return msgspec.convert(normalize_keys(yaml.load(content, yaml.CBaseLoader)) or {}, ThemePalette, strict=False)
