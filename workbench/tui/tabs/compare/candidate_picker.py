"""The picker of a candidate: a model, another agent or a reference solution."""

from collections.abc import Sequence

from workbench.compare.agents.definitions import AGENT_PREFIX
from workbench.config.loader import Settings
from workbench.tui.screens.model_picker import ModelPicker
from workbench.tui.screens.picker import PickerChoice


class CandidatePicker(ModelPicker):
    """Lists `other_choices` after the current and default models, where a long list of models cannot hide them."""

    def __init__(
        self, title: str, settings: Settings, providers: Sequence[str], other_choices: Sequence[PickerChoice]
    ) -> None:
        self._other_choices = other_choices
        super().__init__(settings, providers)
        self.heading = title

    def get_matching_choices(self, query: str) -> list[PickerChoice]:
        typed, matches = query.strip(), super().get_matching_choices(query)
        exact_matches = [choice for choice in self._other_choices if choice.value == typed.lower()]
        if typed.startswith(AGENT_PREFIX) and not exact_matches:
            listed_matches = [choice for choice in matches if choice in self._other_choices]
            return [*listed_matches, PickerChoice(typed, typed, right_text="not listed: use as typed ")]
        return exact_matches or matches

    def _build_choices(self) -> list[PickerChoice]:
        models = super()._build_choices()
        default_count = sum(bool(choice.detail) for choice in models)
        return [*models[:default_count], *self._other_choices, *models[default_count:]]
