"""The dialog that enables and disables tools and packs."""

import asyncio
from collections.abc import Sequence

from workbench.core.text import truncate_line
from workbench.session.extensions.packs import PacksExtension
from workbench.session.session import Session
from workbench.tui.error_handling import notify_on_error
from workbench.tui.screens.picker import PickerChoice, PickerDialog
from workbench.tui.widgets.chip_bar import BarChip, build_key_chip

_PACK_PREFIX = "pack "


class ToolToggleDialog(PickerDialog):
    def __init__(self, session: Session) -> None:
        self._session = session
        self._packs = session.get_extension(PacksExtension)
        super().__init__("Tools, from the next message on", self._build_choices())

    def build_buttons(self) -> Sequence[BarChip]:
        return [
            build_key_chip("enter", "Switch on or off", "screen.choose"),
            build_key_chip("esc", "Close", "screen.close"),
        ]

    def action_choose(self) -> None:
        if isinstance(choice := self.list.current_block, PickerChoice):
            self.run_worker(self._toggle_tool(choice.value))

    async def _toggle_tool(self, name: str) -> None:
        if not name.startswith(_PACK_PREFIX):
            self._session.tool_environment.enabled_overrides[name] = all(
                tool.name != name for tool in self._session.list_enabled_tools()
            )
        else:
            pack = name.removeprefix(_PACK_PREFIX)
            with notify_on_error(self):
                await asyncio.to_thread(self._packs.set_pack_enabled, pack, pack not in self._packs.enabled_packs)
        self.set_choices(await asyncio.to_thread(self._build_choices))

    def _build_choices(self) -> list[PickerChoice]:
        enabled_names = {tool.name for tool in self._session.list_enabled_tools()} | {
            _PACK_PREFIX + name for name in self._packs.enabled_packs
        }
        descriptions = {tool.name: tool.description for tool in self._session.list_all_tools()}
        descriptions |= {_PACK_PREFIX + name: description for name, description in PacksExtension.DESCRIPTIONS.items()}
        return [
            PickerChoice(name, f"[{'x' if name in enabled_names else ' '}] {name}", truncate_line(description, 200))
            for name, description in descriptions.items()
        ]
