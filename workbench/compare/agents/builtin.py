"""The definitions of the built-in agents.

Each agent's own approvals and sandbox are turned off, because omd-tui confines the whole process. So are the
connectors of its account, which could act on other services without approval.
"""

from workbench.config.schema import AgentSettings

BUILTIN_AGENTS = {
    "claude-code": AgentSettings(
        command="claude",
        args=(
            *("-p", "--output-format", "stream-json", "--verbose"),
            *("--include-partial-messages", "--strict-mcp-config", "--dangerously-skip-permissions"),
        ),
        protocol="claude-code",
        model_args=("--model", "{model}"),
        effort_args=("--effort", "{effort}"),
        budget_args=("--max-budget-usd", "{usd}"),
        no_search_args=("--disallowedTools", "WebSearch"),
        resume_args=("--continue",),
        env={"IS_SANDBOX": "1", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"},
        pass_env=("ANTHROPIC_*", "CLAUDE_CODE_OAUTH_TOKEN"),
        login_files=("~/.claude/.credentials.json",),
        settings_files={
            "~/.claude/settings.json": ("model", "effortLevel", "apiKeyHelper", "env.ANTHROPIC_*", "env.CLAUDE_CODE_*")
        },
        hosts=("api.anthropic.com", "claude.ai", "platform.claude.com", "console.anthropic.com"),
        reports_cost=True,
    ),
    "codex": AgentSettings(
        command="codex",
        args=(
            *("exec", "--json", "--skip-git-repo-check"),
            *("--dangerously-bypass-approvals-and-sandbox", "-c", "features.apps=false"),
        ),
        protocol="codex",
        model_args=("--model", "{model}"),
        effort_args=("-c", "model_reasoning_effort={effort}"),
        no_search_args=("-c", "web_search=disabled"),
        resume_args=("resume", "--last"),
        pass_env=("OPENAI_*", "CODEX_API_KEY"),
        login_files=("~/.codex/auth.json",),
        settings_files={
            "~/.codex/config.toml": ("model*", "*_base_url", "service_tier", "forced_*", "features", "analytics")
        },
        # Not auth.openai.com. Codex saves a refreshed token by renaming a file over auth.json, which fails on a mount
        # after the old token has been spent. That would log the user out.
        hosts=("api.openai.com", "chatgpt.com"),
    ),
    "opencode": AgentSettings(
        command="opencode",
        args=("run", "--format", "json"),
        protocol="opencode",
        model_args=("--model", "{model}"),
        effort_args=("--variant", "{effort}"),
        resume_args=("--continue",),
        env={
            "OPENCODE_PERMISSION": '{"*": "allow", "question": "deny"}',
            **{f"OPENCODE_DISABLE_{name}": "1" for name in ("AUTOUPDATE", "LSP_DOWNLOAD", "SHARE")},
        },
        login_files=("~/.local/share/opencode/auth.json",),
        settings_files={
            f"~/.config/opencode/{name}": ("model", "small_model", "provider", "*_providers")
            for name in ("config.json", "opencode.json", "opencode.jsonc")
        },
        provider_setting="model",
        hosts=("opencode.ai", "models.dev"),
        reports_cost=True,
    ),
    "pi": AgentSettings(
        command="pi",
        args=("--mode", "json", "-p"),
        protocol="pi",
        model_args=("--model", "{model}"),
        effort_args=("--thinking", "{effort}"),
        resume_args=("--continue",),
        env={"PI_OFFLINE": "1", "PI_TELEMETRY": "0"},
        login_files=("~/.pi/agent/auth.json",),
        settings_files={"~/.pi/agent/settings.json": ("default*", "retry"), "~/.pi/agent/models.json": ("providers",)},
        provider_setting="defaultProvider",
        reports_cost=True,
    ),
}

# By the provider's name in opencode and pi: the hosts that a login needs, besides the API host in our vendor table.
LOGIN_HOSTS = {
    "anthropic": ("claude.ai", "platform.claude.com", "console.anthropic.com"),
    "openai": ("auth.openai.com", "chatgpt.com"),
    "openai-codex": ("auth.openai.com", "chatgpt.com"),
    "github-copilot": ("api.github.com", "*.githubcopilot.com"),
    "opencode": ("opencode.ai",),
}

# The variables that move a directory out of its default path, which is relative to the home directory.
DIRECTORY_VARIABLES = {
    "CLAUDE_CONFIG_DIR": ".claude",
    "CODEX_HOME": ".codex",
    "PI_CODING_AGENT_DIR": ".pi/agent",
    "XDG_CONFIG_HOME": ".config",
    "XDG_DATA_HOME": ".local/share",
    "XDG_STATE_HOME": ".local/state",
}
