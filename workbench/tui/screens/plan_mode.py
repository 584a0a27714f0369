"""The dialog that asks in which permission mode an accepted plan is carried out."""

from workbench.core.approval import PermissionMode
from workbench.tui.screens.picker import PickerChoice, PickerDialog

_MODE_DESCRIPTIONS = {
    PermissionMode.ASK: "You review each change before it is applied",
    PermissionMode.EDITS: "Edits are applied without asking",
    PermissionMode.AUTO: "Edits and sandboxed commands run without asking",
}


def build_plan_mode_picker(default_mode: PermissionMode) -> PickerDialog:
    """Return a picker of the modes that can change files, with `default_mode` first if it is one of them."""
    modes = sorted(_MODE_DESCRIPTIONS, key=lambda mode: mode != default_mode)
    choices = [PickerChoice(mode.value, mode.value, _MODE_DESCRIPTIONS[mode]) for mode in modes]
    return PickerDialog("Go ahead with the plan in which mode?", choices).add_class("small")
