"""The keys that a settings file may hold. A `description` completes the sentence "KEY must be ..."."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from workbench.core.approval import PermissionMode
from workbench.providers.vendors import ReasoningEffort, ToolMode, WireName

STABILITY_KEY_VARIABLE = "STABILITY_API_KEY"
STORAGE_SECRET_VARIABLE = "MINIO_SECRET_KEY"
MAX_LINK_LIFETIME_S = 604_800  # S3's own limit

PositiveCount = Annotated[int, Meta(ge=1, le=10**9, description="a whole number above 0")]
UsdAmount = Annotated[float, Meta(ge=0, le=10**9, description="a number of dollars, such as 2.50")]
Seconds = Annotated[float, Meta(gt=0, le=86_400, description="a number of seconds, up to 86400")]
Percent = Annotated[int, Meta(ge=0, le=100, description="a whole number from 0 to 100")]
PlainName = Annotated[str, Meta(pattern=r"^\w[\w .-]*\Z", description="a plain name")]
ProviderName = Annotated[
    str, Meta(pattern=r"^[a-z0-9]([a-z0-9_.-]*[a-z0-9])?\Z", description="a name such as claude or my-server")
]
AgentName = Annotated[str, Meta(pattern=r"^[a-z0-9][a-z0-9_-]*\Z", description="a lowercase name such as my-agent")]
HomePath = Annotated[
    str,
    Meta(pattern=r"^~(/(?!\.\.?(/|\Z))[^/\0]+)+\Z", description="a path in the home directory, such as ~/.x/auth.json"),
]
VendorName = Annotated[str, Meta(description="the name of a built-in provider")]
ModelSpec = Annotated[str, Meta(pattern=r"^[^/\s]+/\S", description="written as provider/model")]
Url = Annotated[
    str,
    Meta(pattern=r"^(https?://[^\s/]|localhost|127\.|\[::1])\S*\Z", description="a URL that starts with http(s)://"),
]
HttpUrl = Annotated[str, Meta(pattern=r"^https?://[^\s/]\S*\Z", description="a URL that starts with http(s)://")]
LinkLifetime = Annotated[
    int, Meta(ge=1, le=MAX_LINK_LIFETIME_S, description=f"a number of seconds, up to {MAX_LINK_LIFETIME_S}")
]
VariableName = Annotated[
    str, Meta(pattern=r"^[A-Z_][A-Z0-9_]*\Z", description="a variable's name in capitals, not a key")
]
HeaderName = Annotated[str, Meta(pattern=r"^[A-Za-z0-9_-]+\Z", description="a header's name")]
HeaderValue = Annotated[str, Meta(pattern=r"^[ -~]*\Z", description="one line of ASCII text")]
StringList = Annotated[tuple[str, ...], Meta(extra={"commas": True})]  # may also be typed as "a, b"
RuleList = Annotated[tuple[str, ...], Meta(description="a list of rules, such as [run_command(pytest *)]")]


class ModelSettings(Struct, frozen=True):
    """Provider settings that may also appear at the top level of a file, where they apply to its provider."""

    model: str | None = None
    base_url: Url | None = None
    wire: WireName | None = None
    effort: ReasoningEffort | None = None
    max_output_tokens: PositiveCount | None = None
    web_search: bool | None = None


class ProviderSettings(ModelSettings, frozen=True):
    kind: VendorName | None = None
    api_key_env: VariableName | None = None
    api_key_command: str | None = None
    headers: dict[HeaderName, HeaderValue] = {}
    context_window: PositiveCount | None = None
    tool_mode: ToolMode | None = None
    stream: bool | None = None
    idle_timeout_s: Seconds | None = None


class SearchEngineSettings(Struct, frozen=True):
    kind: Literal["searxng", "brave", "tavily"] | None = None
    base_url: HttpUrl | None = None
    api_key_env: VariableName | None = None
    api_key_command: str | None = None

    @property
    def key_settings(self) -> ProviderSettings:
        """The sources of its API key, which is looked up like a provider's."""
        variable = self.api_key_env or f"{self.kind}_API_KEY".upper()
        return ProviderSettings(api_key_env=variable, api_key_command=self.api_key_command)


class PriceSettings(Struct, frozen=True):
    input: UsdAmount | None = None
    output: UsdAmount | None = None
    cache_read: UsdAmount | None = None
    cache_write: UsdAmount | None = None
    per_request: UsdAmount | None = None  # media only
    per_second: UsdAmount | None = None  # of generated video


class PermissionSettings(Struct, frozen=True):
    allow: RuleList = ()
    ask: RuleList = ()
    deny: RuleList = ()


class SandboxSettings(Struct, frozen=True):
    pass_env: StringList = ()  # the secret variables that sandboxed commands get


class BudgetSettings(Struct, frozen=True):
    run_usd: UsdAmount | None = None
    conversation_usd: UsdAmount | None = None
    day_usd: UsdAmount | None = None


class SkillSettings(Struct, frozen=True):
    router: bool = True
    router_model: str | None = None
    max_skills: PositiveCount = 3


class HookSettings(Struct, frozen=True):
    on: Literal["conversation_start", "prompt_submit", "before_tool", "after_tool", "stop", "turn_end"] | None = None
    command: str | None = None
    tools: StringList = ()
    timeout_s: Seconds = 30


class LanguageServerSettings(Struct, frozen=True):
    command: str | None = None
    extensions: StringList = ()


class McpOAuthSettings(Struct, frozen=True):
    """OAuth client settings for an MCP server that accepts only pre-registered clients."""

    issuer: str = ""
    client_id: str = ""
    client_secret: str = ""
    redirect_uri: str = ""


class McpServerSettings(Struct, frozen=True):
    command: str | None = None
    args: tuple[str, ...] = ()
    env: dict[str, str] = {}
    url: str | None = None
    headers: dict[HeaderName, HeaderValue] = {}
    enabled: bool = True
    oauth: McpOAuthSettings = McpOAuthSettings()
    cwd: str | None = None
    transport: Literal["http", "sse"] | None = None  # by default, SSE if the URL ends in /sse
    enabled_tools: StringList | None = None
    disabled_tools: StringList = ()
    startup_timeout_s: Seconds | None = None
    tool_timeout_s: Seconds | None = None


class AgentSettings(Struct, frozen=True):
    """Another coding agent, which a comparison can run. `compare/agents/builtin.py` has examples."""

    command: str = ""
    args: tuple[str, ...] = ()
    protocol: Literal["acp", "claude-code", "codex", "opencode", "pi"] = "acp"
    model_args: tuple[str, ...] = ()  # with {model}
    effort_args: tuple[str, ...] = ()  # with {effort}
    budget_args: tuple[str, ...] = ()  # with {usd}
    no_search_args: tuple[str, ...] = ()  # for a mined task: these turn off the vendor's web search
    resume_args: tuple[str, ...] = ()
    env: dict[str, str] = {}
    pass_env: StringList = ()  # names or globs
    login_files: Annotated[tuple[HomePath, ...], Meta(description="a list of paths that start with ~/")] = ()
    settings_files: dict[HomePath, StringList] = {}  # the dotted keys, or globs, to keep of each file
    provider_setting: str = ""  # for an agent with many vendors: the key in its settings that selects one
    readable_paths: tuple[str, ...] = ()
    hosts: StringList = ()
    timeout_s: Seconds = 3600
    reports_cost: bool = False
    allow_unpriced: bool = False


class MediaSettings(Struct, frozen=True):
    folder: str = "media"
    stability_url: HttpUrl = "https://api.stability.ai/v2beta"
    stability_model: str = "ultra"
    gemini_url: HttpUrl = "https://generativelanguage.googleapis.com"
    gemini_image_model: str = "gemini-3-pro-image"
    gemini_video_model: str = "gemini-omni-1.2-flash"
    vertex_url: HttpUrl | None = None  # by default, that of the location
    veo_model: str = "veo-3.1-generate-001"
    s3_endpoint: HttpUrl | None = None  # by default, Amazon's
    s3_bucket: str | None = None
    s3_region: str = "us-east-1"
    s3_link_s: LinkLifetime = 3600


class LayoutSettings(Struct, frozen=True):
    side: Percent = 40
    timeline: Percent = 40


class SettingsSchema(ModelSettings, frozen=True):
    provider: ProviderName | None = None
    providers: dict[ProviderName, ProviderSettings] = {}
    prices: dict[ModelSpec, PriceSettings] = {}
    fallbacks: StringList = ()
    max_attempts: PositiveCount | None = None
    search_engine: SearchEngineSettings = SearchEngineSettings()
    mode: PermissionMode = PermissionMode.ASK
    permissions: PermissionSettings = PermissionSettings()
    sandbox: SandboxSettings = SandboxSettings()
    max_turns: PositiveCount = 2000
    budget: BudgetSettings = BudgetSettings()
    tools: StringList | None = None
    theme: PlainName = "dark"
    skills: SkillSettings = SkillSettings()
    subagent_models: dict[PlainName, str] = {}
    hooks: dict[PlainName, HookSettings] = {}
    diagnostics: bool = True
    memory: bool = True
    language_servers: dict[PlainName, LanguageServerSettings] = {}
    mcp_servers: dict[PlainName, McpServerSettings] = {}
    agents: dict[AgentName, AgentSettings] = {}
    packs: StringList = ()
    media: MediaSettings = MediaSettings()
    keys: dict[PlainName, str] = {}
    layout: LayoutSettings = LayoutSettings()
    notifications: bool = True
