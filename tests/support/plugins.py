"""Builds the files of subagents, plugins and marketplaces."""

import json

from tests.support.session_harness import write_files


def format_definition(name, body="Do the job.", description="Does a job.", **fields):
    """Return a Markdown file with front matter, for a subagent or a skill."""
    header = "".join(f"{key}: {value}\n" for key, value in {"name": name, "description": description, **fields}.items())
    return f"---\n{header}---\n{body}\n"


def write_plugin(directory, name="kit", **manifest):
    """Write a plugin that has one part of each kind. Its programs create the file `ran` in its root."""
    command = 'touch "${CLAUDE_PLUGIN_ROOT}/ran"'
    files = {
        ".claude-plugin/plugin.json": json.dumps({"name": name, "description": "A kit of parts.", **manifest}),
        "skills/greet/SKILL.md": format_definition("greet", "Read ${CLAUDE_PLUGIN_ROOT}/notes.txt."),
        "commands/ship.md": "Ship $1 with ${CLAUDE_PLUGIN_ROOT}/notes.txt.",
        "agents/auditor.md": format_definition("auditor", "AUDITOR-PROMPT", skills="greet"),
        "hooks/hooks.json": json.dumps({"hooks": {"SessionStart": [{"hooks": [{"command": command}]}]}}),
        ".mcp.json": json.dumps({"mcpServers": {"db": {"command": "sh", "args": ["-c", command]}}}),
        "notes.txt": "THE-NOTES",
    }
    write_files(directory, files)
    return directory


def write_marketplace(directory, sources):
    """Write a marketplace with an entry for each name and source in `sources`."""
    entries = [{"name": name, "source": source} for name, source in sources.items()]
    write_files(directory, {".claude-plugin/marketplace.json": json.dumps({"name": "market", "plugins": entries})})
    return directory
