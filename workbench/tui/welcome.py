"""The welcome texts of an empty conversation."""

from workbench.tui.render.styled_text import ContentBlock, WrappedTextBlock

_DEMO_TEXT = (
    "This is a scripted tour: no key, no network, and a sample project in a temporary directory. Only the "
    "model's replies are scripted. The tools, the review and the tests are real."
)
_KEY_TIPS = {"enter": "Send", "ctrl+j": "New line", "shift+tab": "Switch mode", "f1": "All commands and keys"}
_SETUP_OPTIONS = {
    "With an API key": "Claude, OpenAI, Gemini, OpenRouter and more",
    "On this machine": "Ollama, llama.cpp, LM Studio, vLLM",
    "In your cloud": "Azure, Bedrock, Vertex",
    "Anywhere else": "any OpenAI-compatible address",
}
_SETUP_FOOTNOTE = (
    "A key in ANTHROPIC_API_KEY, OPENAI_API_KEY or a similar variable is detected automatically. "
    "For a tour without a key, run omd-tui --demo."
)


def build_demo_welcome() -> list[ContentBlock]:
    return [
        WrappedTextBlock(
            [(_DEMO_TEXT, "muted")],
            [],
            [("Press ", ""), ("enter", "bold accent"), (" to send the task below.", "")],
            [("/new", "bold accent"), (" starts a second task beside it.", "")],
            [("/benchmark", "bold accent"), (" ranks three models on the project's git history.", "")],
        )
    ]


def build_welcome() -> list[ContentBlock]:
    tips = ([(f"{key:<11}", "accent"), (description, "muted")] for key, description in _KEY_TIPS.items())
    return [WrappedTextBlock([("Describe a change, or ask about this project.", "")], [], *tips)]


def build_first_launch_welcome() -> list[ContentBlock]:
    """Return the welcome text that is shown while no model is configured."""
    instruction = [("Press ", ""), ("enter", "bold accent"), (" to set up a model. It takes under a minute.", "")]
    option_lines = ([(f"{option:<20}", "accent"), (examples, "muted")] for option, examples in _SETUP_OPTIONS.items())
    return [
        WrappedTextBlock([("Welcome to omd-tui.", "bold")], [], instruction, []),
        WrappedTextBlock(*option_lines, bullet=("  ", "")),
        WrappedTextBlock([(_SETUP_FOOTNOTE, "muted")], gap=True),
    ]
