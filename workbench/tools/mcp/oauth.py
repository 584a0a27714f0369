"""OAuth sign-in and token storage for remote MCP servers."""

import asyncio
import base64
import os
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress

from mcp.client import oauth

from workbench.config import keys
from workbench.config.schema import McpOAuthSettings, McpServerSettings
from workbench.core.redaction import register_credential
from workbench.system.locks import acquire_lock
from workbench.system.paths import APP_NAME

_memory_store = oauth.InMemoryOAuthStore()  # Module-level, so that tokens survive a server reload.


class OAuthTokenStore:
    """An OAuth store that keeps tokens in the system keyring, or in memory if there is no keyring.

    The state of a sign-in that is in progress is always kept in memory.
    """

    def __init__(self, notify: Callable[[str], None]) -> None:
        self._notify = notify

    async def get(self, key: oauth.StoreKey) -> str | None:
        value = await _memory_store.get(key)
        if value is None and key.kind == "tokens":
            with suppress(keys.KeyringError):
                value = await asyncio.to_thread(_load_tokens, key)
        _register_token_secrets(key, value)
        return value

    async def compare_and_set(
        self, key: oauth.StoreKey, expected: str | None, value: str | None, ttl: int | None
    ) -> bool:
        _register_token_secrets(key, value)
        if key.kind == "tokens" and await _memory_store.get(key) is None:
            try:
                return await asyncio.to_thread(_compare_and_swap_tokens, key, expected, value)
            except keys.KeyringError:
                expected = None
                self._notify("The sign-in could not be saved in a system keyring, so it lasts only until omd-tui ends.")
        return await _memory_store.compare_and_set(key, expected, value, ttl)


def create_user_auth(
    server: McpServerSettings, can_open_browser: Callable[[], bool], notify: Callable[[str], None]
) -> oauth.UserAuth:
    """Return the OAuth handler for `server`. It starts a sign-in only if `can_open_browser()` is true."""

    async def open_url(authorization_url: str) -> None:
        notify(f"Sign in with your browser. If none opens, go to {authorization_url}")
        _open_browser(authorization_url)

    async def authorize_user(auth: oauth.UserAuth, challenge: oauth.Challenge | None) -> None:
        if not can_open_browser():
            raise oauth.AuthorizationRequiredError
        await oauth.authorize_in_browser(auth, challenge, open_url=open_url)

    url = server.url or ""
    settings = {url: _build_server_settings(server.oauth)} if server.oauth.client_id else None
    app = oauth.OAuthApp(
        APP_NAME, store=OAuthTokenStore(notify), authorization_handler=authorize_user, server_settings=settings
    )
    return app.auth(url, user_id="local")


def _build_server_settings(settings: McpOAuthSettings) -> oauth.ServerSettings:
    """Return SDK settings for a pre-registered client. A fixed redirect URI is safe with a fixed issuer."""
    secret = settings.client_secret or None
    client = oauth.RegisteredClient(issuer=settings.issuer, client_id=settings.client_id, client_secret=secret)
    return oauth.ServerSettings(
        client=client, redirect_uri=settings.redirect_uri or None, allow_fixed_redirect_uri=True
    )


def _open_browser(url: str) -> None:
    """Open `url` in a detached process, so that the browser cannot write to or take over the terminal."""
    subprocess.Popen(
        [sys.executable, "-I", "-m", "webbrowser", url],
        env={name: value for name, value in os.environ.items() if name != "TERM"},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )


def _load_tokens(key: oauth.StoreKey) -> str | None:
    encoded_tokens = keys.load_key(f"mcp/{key}")
    return encoded_tokens and base64.b64decode(encoded_tokens).decode()


def _compare_and_swap_tokens(key: oauth.StoreKey, expected: str | None, value: str | None) -> bool:
    with acquire_lock("an MCP sign-in"):
        if _load_tokens(key) != expected:
            return False
        if value is None:
            keys.delete_key(f"mcp/{key}")
        else:
            keys.save_key(f"mcp/{key}", base64.b64encode(value.encode()).decode())
        return True


def _register_token_secrets(key: oauth.StoreKey, value: str | None) -> None:
    if value and key.kind == "tokens" and (tokens := oauth.StoredTokens.model_validate_json(value).tokens):
        register_credential(tokens.access_token)
        register_credential(tokens.refresh_token or "")
