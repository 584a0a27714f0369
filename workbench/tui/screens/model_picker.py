"""The model picker. It lists known models immediately, and adds each provider's models when it responds."""

import asyncio
from collections.abc import Sequence

from textual.app import ComposeResult

from workbench.config.loader import Settings
from workbench.config.redaction import register_keys_in_text
from workbench.providers.catalog import ModelInfo
from workbench.session.model_resolution import get_default_model, split_model_spec
from workbench.session.reports.models import ModelList, collect_models, format_context_window, format_price
from workbench.system.threads import run_in_daemon_thread
from workbench.tui.render.styled_text import WrappedTextBlock
from workbench.tui.screens.dialog import AutoHeightView
from workbench.tui.screens.picker import PickerChoice, PickerDialog

_COLUMNS_FORMAT = "{:>8} {:>8} {:>8} "


class ModelPicker(PickerDialog):
    """A picker that is dismissed with a "provider/model" string."""

    CHROME_ROWS = 12  # includes space for status messages and for models that are still loading

    def __init__(self, settings: Settings, providers: Sequence[str], current_spec: str = "", query: str = "") -> None:
        super().__init__("Choose a model", [])
        self.input.value = query
        self.input.placeholder = "Type to filter, or type any model's id"
        self._settings = settings
        self._current_spec = current_spec
        self._model_lists = {name: ModelList({}, []) for name in providers}
        self._pending_providers = list(providers)
        self._status_note = AutoHeightView()
        self._choices = self._build_choices()

    def compose_content(self) -> ComposeResult:
        filter_box, choices = super().compose_content()
        # The trailing space accounts for the list's scrollbar.
        heading = PickerChoice("", "", " ", _COLUMNS_FORMAT.format("context", "$/M in", "$/M out") + " ")
        columns = AutoHeightView([heading])
        columns.styles.margin = self._status_note.styles.margin = 0
        yield from (filter_box, columns, choices, self._status_note)

    def get_matching_choices(self, query: str) -> list[PickerChoice]:
        matches, typed = super().get_matching_choices(query), query.strip()
        if not typed or " " in typed or not self._settings.provider or register_keys_in_text(typed):
            return matches
        provider, name = split_model_spec(self._settings, typed)
        # A model id may look like a spec: Groq has a model named "openai/gpt-oss".
        if len(self._model_lists) == 1 and provider not in self._model_lists:
            provider, name = next(iter(self._model_lists)), typed
        spec = f"{provider}/{name}"
        if exact := [choice for choice in matches if choice.value == spec]:
            return [*exact, *(choice for choice in matches if choice.value != spec)]
        return [*matches, PickerChoice(spec, spec, right_text="not listed: use as typed ")] if name else matches

    def on_mount(self) -> None:
        self._show_status()
        for name in self._model_lists:
            self.run_worker(self._load_provider_models(name))

    async def _load_provider_models(self, provider: str) -> None:
        for queried_providers in ([], [provider]):
            self._model_lists[provider] = await asyncio.wrap_future(
                run_in_daemon_thread(collect_models, self._settings, [provider], queried_providers)
            )
            self.set_choices(self._build_choices())
        self._pending_providers.remove(provider)
        self._show_status()

    def _show_status(self) -> None:
        lines = [[(f"! {note}", "warning")] for model_list in self._model_lists.values() for note in model_list.notes]
        pending_lines = (
            [[(f"Asking {', '.join(self._pending_providers)} for models…", "muted")]] if self._pending_providers else []
        )
        self._status_note.set_blocks([WrappedTextBlock(*pending_lines, *lines)])
        self._status_note.refresh(layout=True)

    def _build_choices(self) -> list[PickerChoice]:
        """Return the choices: the current model first, then each provider's default, then the rest."""
        default_specs = [
            f"{name}/{model}" for name in self._model_lists if (model := get_default_model(self._settings, name))
        ]
        labels = dict.fromkeys(filter(None, [self._current_spec]), "in use")
        labels |= {spec: "default" for spec in default_specs if spec not in labels}
        models = {spec: ModelInfo(spec) for spec in labels}
        for model_list in self._model_lists.values():
            models |= model_list.models
        return [
            PickerChoice(spec, spec, labels.get(spec, ""), _format_model_columns(info)) for spec, info in models.items()
        ]


def _format_model_columns(info: ModelInfo) -> str:
    return _COLUMNS_FORMAT.format(
        format_context_window(info.context_window), *map(format_price, (info.input_price, info.output_price))
    )
