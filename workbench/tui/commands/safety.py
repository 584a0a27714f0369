"""The commands for permission rules and hidden secrets."""

import asyncio

from workbench.core.errors import ConfigError
from workbench.core.text import truncate_line
from workbench.session.extensions.secrets import SecretsExtension
from workbench.tui.screens.dialog import MessageDialog
from workbench.tui.screens.permissions import PermissionsScreen
from workbench.tui.screens.picker import PickerChoice, PickerDialog
from workbench.tui.session_view import SessionView


async def handle_permissions(view: SessionView, _: str) -> None:
    session = await view.controller.wait_for_session()
    sandbox = await asyncio.to_thread(session.tool_environment.shell.get_sandbox_status)
    await view.app.push_screen(PermissionsScreen(session.permissions, sandbox, session.settings.untrusted_entries))


async def handle_secrets(view: SessionView, _: str) -> None:
    """List the secrets that are hidden from the model, and reveal the selected one after a confirmation."""
    extension = (await view.controller.wait_for_session()).get_extension(SecretsExtension)
    secrets_by_placeholder = {item.placeholder: item for item in await asyncio.to_thread(extension.list_hidden_secrets)}
    if not secrets_by_placeholder:
        view.notify("Nothing in this conversation is hidden from the model.")
        return
    choices = [
        PickerChoice(item.placeholder, item.secret.label if item.secret else "not read since the resume", item.line)
        for item in secrets_by_placeholder.values()
    ]
    if not (placeholder := await view.app.push_screen_wait(PickerDialog("Secrets hidden from the model", choices))):
        return
    if not (secret := secrets_by_placeholder[placeholder].secret):
        raise ConfigError(f"The value of {placeholder} is not saved. Have the model read its file again first.")
    dialog = MessageDialog(
        "Reveal this secret to the model?",
        f"{placeholder} stands for {truncate_line(secret.value, 200)}",
        "If you reveal it, it is sent to the provider and saved with the conversation, and the model can use it in "
        "any file or command.",
        confirm_label="Reveal",
    )
    if await view.app.push_screen_wait(dialog):
        view.controller.require_idle()
        await asyncio.to_thread(extension.reveal_secret, placeholder, secret.value)
