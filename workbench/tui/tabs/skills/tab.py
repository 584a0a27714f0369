"""The Skills tab."""

import asyncio
from collections.abc import Hashable, Sequence
from pathlib import Path

from textual import work
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Container, Vertical
from textual.content import Content
from textual.events import Resize
from textual.widgets import Input

from workbench.agent.skill_router import RoutingResult
from workbench.config.installed_plugins import list_enabled_plugins
from workbench.config.project_state import load_skill_use_counts, save_toggle
from workbench.core.cancellation import CancelToken
from workbench.session.plugins.contents import list_plugin_contents
from workbench.session.session import Session
from workbench.session.skills import create_skill, describe_skill, ensure_editable_file, set_skill_state
from workbench.skills.messages import find_loaded_skills
from workbench.skills.skill import SkillState
from workbench.tui.external_editor import edit_file
from workbench.tui.refresh import BackgroundLoader
from workbench.tui.render.styled_text import ContentBlock, WrappedTextBlock, escape_unprintable
from workbench.tui.screens.dialog import InputDialog
from workbench.tui.session_view import SessionView
from workbench.tui.tabs.base import BaseTab
from workbench.tui.tabs.skills.blocks import (
    SectionHeading,
    SkillErrorRow,
    SkillListEntry,
    SkillRow,
    build_error_details,
    build_skill_details,
)
from workbench.tui.tabs.skills.list_model import SkillListModel
from workbench.tui.tabs.skills.toggle_rows import PluginRow, SubagentRow
from workbench.tui.view_actions import handle_escape
from workbench.tui.view_stack import get_view_stack
from workbench.tui.widgets.block_view import BlockView
from workbench.tui.widgets.chip_bar import ChipBar, build_key_chip
from workbench.tui.widgets.cursor_view import CursorView
from workbench.tui.widgets.line_input import LineInput

_SIDE_BY_SIDE_MIN_WIDTH = 110
_ROUTER_TIMEOUT_S = 30  # longer than in a turn, since no turn waits for the result
_NEXT_STATE = {SkillState.PINNED: SkillState.AUTO, SkillState.AUTO: SkillState.OFF, SkillState.OFF: SkillState.PINNED}
_ROUTING_HINT = "Enter shows what the router picks. With skills.router_model set, that is one small, billed request."
_KEY_ACTIONS = [
    ("space", "Auto/off/pinned", "cycle_state"),
    ("/", "Search", "focus_input('search')"),
    ("s", "Section", "show_next_section"),
    ("t", "Try a request", "focus_input('request')"),
    ("n", "New", "create_skill"),
    ("e", "Edit", "edit"),
    ("r", "Reload", "reload"),
]


def _toggle_plugin(root: Path, name: str, sessions: Sequence[Session]) -> None:
    """Turn the plugin `name` on or off for the project `root`, and apply that to the programs of `sessions`."""
    save_toggle(root, "plugins", name, all(plugin.name != name for plugin in list_enabled_plugins(root)))
    for extension in (extension for session in sessions for extension in session.extensions):
        extension.on_trust_change()


class SkillsTab(BaseTab):
    """Lets the user browse, enable, create and edit skills, toggle subagents and plugins, and test the router."""

    DEFAULT_CSS = """
    SkillsTab #columns { layout: horizontal; }
    SkillsTab #browser { width: 2fr; min-width: 58; }
    SkillsTab #page { width: 3fr; }
    SkillsTab Input { margin-right: 1; background: $surface; }
    SkillsTab #request { margin: 0 1 1 0; }
    SkillsTab #skills { height: 1fr; }
    SkillsTab.narrow #columns { layout: vertical; }
    SkillsTab.narrow #browser { width: 1fr; min-width: 0; height: 3fr; }
    SkillsTab.narrow #page { width: 1fr; height: 2fr; }
    SkillsTab.narrow #page:focus-within { height: 9fr; }
    """
    BINDINGS = [
        *(Binding(key, action, show=False) for key, _, action in _KEY_ACTIONS),
        Binding("up", "step(-1)", show=False),
        Binding("down", "step(1)", show=False),
        Binding("escape", "go_back", show=False),
    ]

    def __init__(self, session_view: SessionView) -> None:
        super().__init__()
        assert session_view.controller.session
        self._session_view, self._session = session_view, session_view.controller.session
        self._list_model: SkillListModel | None = None  # None until the first scan has finished
        self._routing_results: dict[str, RoutingResult | str] = {}
        self._reloader = BackgroundLoader(self, self._get_cache_key, self._refresh_skills)
        self._write_lock = asyncio.Lock()
        self._cancel = CancelToken()
        self.search_input = LineInput(placeholder="/ Search", id="search")
        self.request_input = LineInput(placeholder="t Try a request on the router", id="request")
        self.skill_list = CursorView([WrappedTextBlock([("Looking for skills…", "muted")])])
        self.detail_view = BlockView()
        self._browser = Vertical(
            self.search_input,
            self.request_input,
            self.skill_list.wrap_in_frame(id="skills", classes=""),
            id="browser",
            classes="pane",
        )
        self._browser.border_title = "Skills"
        self._detail_frame = self.detail_view.wrap_in_frame(id="page")

    def compose(self) -> ComposeResult:
        yield Container(self._browser, self._detail_frame, id="columns")
        yield ChipBar(
            [build_key_chip(key, label, action, rank) for rank, (key, label, action) in enumerate(_KEY_ACTIONS)]
        )

    def take_focus(self) -> None:
        self.skill_list.focus()

    def sync_view(self) -> None:
        self._reloader.reload_if_stale()

    def _get_cache_key(self) -> Hashable:
        history = self._session.conversation.history
        return history, len(history.messages)

    def on_resize(self, event: Resize) -> None:
        self.set_class(event.size.width < _SIDE_BY_SIDE_MIN_WIDTH, "narrow")

    def on_unmount(self) -> None:
        self._cancel.cancel()

    def on_input_changed(self, message: Input.Changed) -> None:
        """Clear the other input, since the list shows either search results or routing results."""
        if message.value:
            (self.request_input if message.input is self.search_input else self.search_input).clear()
        self._show_list()

    def on_input_submitted(self, message: Input.Submitted) -> None:
        if message.input is self.request_input:
            self.start_operation(self._route_request)
        else:
            self.skill_list.focus()

    def on_cursor_view_moved(self) -> None:
        self._show_details()

    def action_focus_input(self, input_id: str) -> None:
        self.query_one(f"#{input_id}").focus()

    def action_step(self, distance: int) -> None:
        self.skill_list.move_cursor_to(self.skill_list.find_selectable_near(distance))

    def action_show_next_section(self) -> None:
        """Move the cursor to the first row of the next section, or back to the first section."""
        skill_list = self.skill_list
        starts = [index + 1 for index, block in enumerate(skill_list.blocks) if isinstance(block, SectionHeading)]
        if starts:
            index = next((index for index in starts if index > (skill_list.cursor or 0)), starts[0])
            skill_list.move_cursor_to(index, rows_after=max(skill_list.size.height - 2, 0))

    def action_go_back(self) -> None:
        if self.search_input.value or self.request_input.value or not self.skill_list.has_focus:
            self.search_input.clear()
            self.request_input.clear()
            self.skill_list.focus()
        else:
            handle_escape(self._session_view)

    def action_cycle_state(self) -> None:
        self.start_operation(self._cycle_skill_state)

    def action_create_skill(self) -> None:
        self.start_operation(self._create_skill)

    def action_edit(self) -> None:
        self.start_operation(self._edit_skill)

    def action_reload(self) -> None:
        self.start_operation(self._reload_skills)

    async def _refresh_skills(self, rescan: bool = False, selected_path: Path | None = None) -> None:
        def build_list_model() -> SkillListModel:
            if rescan:
                registry.reload()
                subagents.invalidate_cache()
            registry.build_index()
            registry.search("")  # loads the matcher
            loaded = {name: skill.reason for name, skill in find_loaded_skills(messages).items()}
            plugins = (
                self._list_model.plugins if self._list_model and not rescan else list_plugin_contents(subagents.root)
            )
            return SkillListModel(
                registry, load_skill_use_counts(self._session.root), loaded, subagents.catalog, plugins
            )

        subagents = self._session.project.subagents
        registry, messages = self._session.skills, list(self._session.conversation.history.messages)
        list_model = await asyncio.to_thread(build_list_model)
        if rescan or list_model != self._list_model:
            self._list_model, current = list_model, self.skill_list.current_block
            self._browser.border_subtitle = list_model.summary
            self._show_list(selected_path or (current.path if isinstance(current, SkillListEntry) else None))

    def _show_list(self, selected_path: Path | None = None) -> None:
        if not (list_model := self._list_model):
            return
        if request := self.request_input.value.strip():
            blocks = list_model.build_routing_blocks(request, self._routing_results.get(request, _ROUTING_HINT))
        else:
            blocks = list_model.build_search_blocks(self.search_input.value.strip())
        self.skill_list.set_blocks(blocks, keep_position=selected_path is not None)
        for index, block in enumerate(blocks if selected_path else ()):
            if isinstance(block, SkillListEntry) and block.path == selected_path:
                self.skill_list.move_cursor_to(index)

    @work(group="page", exclusive=True)
    async def _show_details(self) -> None:
        row, title, blocks = self.skill_list.current_block, "", list[ContentBlock]()
        if isinstance(row, SkillRow):
            details = await asyncio.to_thread(describe_skill, self._session.skills, row.skill)
            title, blocks = row.skill.name, build_skill_details(row.skill, details)
        elif isinstance(row, SubagentRow | PluginRow):
            title, blocks = row.name, await asyncio.to_thread(row.build_details, self._session.root)
        elif isinstance(row, SkillErrorRow):
            title, blocks = row.name, build_error_details(row)
        self._detail_frame.border_title = Content(escape_unprintable(title))
        self.detail_view.set_blocks(blocks)

    async def _cycle_skill_state(self) -> None:
        if isinstance(row := self.skill_list.current_block, SkillRow):
            skills, name = self._session.skills, row.skill.name
            async with self._write_lock:  # each key press must see the state that the previous one saved
                state = _NEXT_STATE[skills.get_state(name)]
                await asyncio.to_thread(set_skill_state, skills, self._session.root, name, state)
            self.skill_list.move_cursor_to(self.skill_list.cursor)
        elif isinstance(row, SubagentRow):
            async with self._write_lock:
                await asyncio.to_thread(self._session.project.subagents.toggle_definition, row.definition)
            self._show_list(row.path)
        elif isinstance(row, PluginRow) and not row.contents.plugin.problem:
            sessions = list(get_view_stack(self._session_view).manager.sessions)
            async with self._write_lock:
                await asyncio.to_thread(_toggle_plugin, self._session.project.root, row.name, sessions)
                await self._refresh_skills(rescan=True, selected_path=row.path)

    async def _create_skill(self) -> None:
        hint = "Its name, such as release-notes. It goes in this project's .omd/skills."
        if name := await self.app.push_screen_wait(InputDialog("New skill", hint, "Create")):
            file = await asyncio.to_thread(create_skill, self._session.project.root, name.strip())
            self.search_input.value = self.request_input.value = ""
            await self._open_in_editor(file)

    async def _edit_skill(self) -> None:
        if isinstance(row := self.skill_list.current_block, SkillRow):
            await self._open_in_editor(await asyncio.to_thread(ensure_editable_file, row.skill))
        elif isinstance(row, SkillErrorRow | SubagentRow):
            await self._open_in_editor(row.path)

    async def _open_in_editor(self, file: Path) -> None:
        edit_file(self.app, file)
        await self._refresh_skills(rescan=True, selected_path=file)

    async def _reload_skills(self) -> None:
        await self._refresh_skills(rescan=True)
        self.app.notify("Reloaded.", timeout=2)

    async def _route_request(self) -> None:
        session, request = self._session, self.request_input.value.strip()
        if not self._list_model or isinstance(self._routing_results.get(request), str):
            return
        router = await asyncio.to_thread(session.create_skill_router, _ROUTER_TIMEOUT_S)
        self._routing_results[request] = "Asking the router…"
        self._show_list()
        self._routing_results[request] = await asyncio.to_thread(
            router.route, request, session.skills.list_routable(), session.conversation.record_event, self._cancel
        )
        self._show_list()
