"""The table of slash commands, which also drives the palette, the key bindings and the help."""

from collections.abc import Awaitable, Callable
from typing import NamedTuple
lazy import pkgutil


class SlashCommand(NamedTuple):
    """A built-in command: its name, help text, handler, default key and aliases."""

    name: str
    help: str
    handler_path: str  # "module:function" in this package, imported on first use
    argument_hint: str = ""
    key: str = ""
    aliases: tuple[str, ...] = ()

    def load_handler(self) -> Callable[..., Awaitable[None]]:
        """Import and return the handler, which takes the `SessionView` and the command's argument."""
        handler: Callable[..., Awaitable[None]] = pkgutil.resolve_name(f"{__package__}.{self.handler_path}")
        return handler


COMMANDS: tuple[SlashCommand, ...] = (
    SlashCommand("help", "List the commands and keys", "general:handle_help", "[COMMAND]", "f1"),
    SlashCommand("palette", "Find a command by name", "general:handle_palette", key="ctrl+p"),
    SlashCommand("mode", "Switch the permission mode", "general:handle_mode", "[plan|ask|edits|auto]", "shift+tab"),
    SlashCommand("tab", "Go to the next tab", "general:handle_tab", "[NAME]", "ctrl+t"),
    SlashCommand(
        "new", "Start a new conversation; this one stays open", "conversations:handle_new", "[--worktree [NAME]]"
    ),
    SlashCommand("clear", "Start a new conversation, and close this one if it is idle", "conversations:handle_clear"),
    SlashCommand("next", "Go to the next open conversation", "navigation:handle_next", "[NUMBER]", "ctrl+n"),
    SlashCommand(
        "overview", "List the open conversations and their states", "navigation:handle_overview", key="ctrl+s"
    ),
    SlashCommand("close", "Close this conversation; /load opens it again", "navigation:handle_close"),
    SlashCommand(
        "load", "Open an earlier conversation", "conversations:handle_load", "[NAME]", aliases=("resume", "list")
    ),
    SlashCommand("worktrees", "List, merge and remove git worktrees", "worktrees:handle_worktrees", "[ACTION] [NAME]"),
    SlashCommand("save", "Name this conversation", "conversations:handle_save", "[NAME]", aliases=("rename",)),
    SlashCommand("delete", "Delete this conversation, or a named one", "conversations:handle_delete", "[NAME]"),
    SlashCommand("history", "List this conversation's turns", "conversations:handle_history", "[TURN]"),
    SlashCommand("fork", "Continue in a copy, from any turn", "conversations:handle_fork", "[TURN]"),
    SlashCommand("edit", "Change an earlier prompt and run it again", "conversations:handle_edit", "[TURN]"),
    SlashCommand("export", "Write this conversation to a file", "conversations:handle_export", "[FILE.md|.json|.html]"),
    SlashCommand("compact", "Summarise the conversation to free context", "agent:handle_compact", "[FOCUS]"),
    SlashCommand("run", "Run a command yourself and share its output; or start with !", "agent:handle_run", "COMMAND"),
    SlashCommand("agent", "Switch between agent and plain chat", "agent:handle_agent", "[on|off|status]"),
    SlashCommand("tools", "List the tools, and switch them on or off", "agent:handle_tools"),
    SlashCommand("mcp", "Show the MCP servers, their tools and logs", "agent:handle_mcp", "[status|health|reload]"),
    SlashCommand("init", "Draft an AGENTS.md for this project", "agent:handle_init"),
    SlashCommand("editor", "Write the draft in $EDITOR", "prompt_editing:handle_editor", key="ctrl+g"),
    SlashCommand("prompts", "Search your earlier prompts", "prompt_editing:handle_prompts", key="ctrl+r"),
    SlashCommand("diff", "Show uncommitted changes, a branch or a commit", "diffs:handle_diff", "[TARGET]"),
    SlashCommand("review", "Have the model review a diff", "diffs:handle_review", "[TARGET]"),
    SlashCommand("undo", "Revert the last turn's changes to files", "undo:handle_undo"),
    SlashCommand("redo", "Reapply the changes that /undo reverted", "undo:handle_redo"),
    SlashCommand("rewind", "Go back to before a turn: files, conversation or both", "undo:handle_rewind", "[TURN]"),
    SlashCommand("permissions", "List and remove permission rules", "safety:handle_permissions"),
    SlashCommand("trust", "Review and allow the settings that wait for trust", "trust:handle_trust"),
    SlashCommand("memory", "Read or edit this repository's notes", "memory:handle_memory", "[edit|on|off]"),
    SlashCommand("secrets", "List the secrets hidden from the model, and reveal one", "safety:handle_secrets"),
    SlashCommand("jobs", "List, read and stop background jobs", "shell:handle_jobs"),
    SlashCommand("background", "Move the running command to the background", "shell:handle_background", key="f7"),
    SlashCommand("build", "Apply a trial's build output to the project", "shell:handle_build", key="f8"),
    SlashCommand(
        "switch", "Switch provider or model", "models:handle_switch", "[PROVIDER[/MODEL]]", "ctrl+l", ("model",)
    ),
    SlashCommand("models", "Pick a model, by price and context size", "models:handle_models", "[FILTER]"),
    SlashCommand("effort", "Set the model's reasoning effort", "models:handle_effort", "[LEVEL]"),
    SlashCommand("setup", "Add a provider and its key", "models:handle_setup", "[PROVIDER]", aliases=("login",)),
    SlashCommand("providers", "List the providers", "reports:handle_providers"),
    SlashCommand("config", "Show or change settings", "config:handle_config", "[get KEY | set KEY VALUE]"),
    SlashCommand("validate", "Check the settings files", "reports:handle_validate"),
    SlashCommand("health", "Check that each provider responds", "reports:handle_health"),
    SlashCommand("status", "Show the model, mode, context and cost", "reports:handle_status"),
    SlashCommand("context", "Show what fills the context window", "context:handle_context"),
    SlashCommand("compare", "Compare models on one task", "agent:handle_compare", "[PROMPT]"),
    SlashCommand("benchmark", "Compare models on many tasks", "agent:handle_benchmark"),
    SlashCommand("find", "Search this conversation", "display:handle_find", "[TEXT]", "ctrl+f"),
    SlashCommand("copy", "Copy the last answer, or a code block of it", "display:handle_copy", "[code]"),
    SlashCommand(
        "side",
        "Hide or show the timeline and preview, or set their width",
        "display:handle_side",
        "[PERCENT]",
        "ctrl+b",
    ),
    SlashCommand("zoom", "Maximise or restore the focused pane", "display:handle_zoom", key="f9"),
    SlashCommand(
        "reasoning", "Unfold or fold the reasoning, diffs and output in view", "display:handle_reasoning", key="ctrl+o"
    ),
    SlashCommand("theme", "Switch the colour theme", "display:handle_theme", "[NAME]"),
    SlashCommand(
        "quit", "Quit, and print the command that resumes", "general:handle_quit", key="ctrl+q", aliases=("exit",)
    ),
)
# These leave the conversation, so they also run while an approval's dialog is open.
NAVIGATION_COMMANDS = {"new", "clear", "load", "fork", "next", "overview"}
# A user's own command or skill with one of these names replaces the built-in command, which stays in the palette.
_OVERRIDABLE_NAMES = {
    *("background", "benchmark", "build", "close", "context", "diff", "memory"),
    *("next", "overview", "review", "secrets", "trust", "worktrees"),
}


def is_reserved_name(name: str) -> bool:
    """Return whether `name` runs a built-in command even if the user has a command or skill with that name."""
    return name.lower() not in _OVERRIDABLE_NAMES and find_command(name) is not None


def find_command(name: str) -> SlashCommand | None:
    """Return the command whose name or alias is `name`, ignoring case, or None."""
    return next((command for command in COMMANDS if name.lower() in (command.name, *command.aliases)), None)
