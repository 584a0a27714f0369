"""Authorizes each request with an API key or with credentials from a cloud credential chain."""

import os
import re
from functools import cached_property
from typing import Any

lazy import google.auth
lazy from botocore.auth import SigV4Auth
lazy from botocore.awsrequest import AWSRequest
lazy from botocore.exceptions import BotoCoreError, ClientError, NoCredentialsError
lazy from botocore.session import Session
lazy from google.auth.exceptions import GoogleAuthError
lazy from google.auth.transport.requests import Request

from workbench.core.extras import build_install_command, is_installed
from workbench.core.redaction import register_credential
from workbench.providers.endpoint import ModelEndpoint, resolve_placeholder
from workbench.providers.errors import AttemptError, ProviderError, format_api_key_hint

_HEADER_LINE_PATTERN = re.compile(r"([A-Za-z0-9_-]+)\s*:\s*([ -~]+)")


class RequestAuthorizer:
    def __init__(self, endpoint: ModelEndpoint) -> None:
        self._endpoint = endpoint
        self._model = endpoint.model
        self._credential_chain = endpoint.model.vendor.credential_chain
        register_credential(self._model.api_token)  # again, since `model_copy` runs no hook
        self._environment_headers = _read_environment_headers(endpoint)
        for name, value in (self._environment_headers | self._model.headers).items():
            if re.search("auth|key|token|secret", name, re.IGNORECASE):
                register_credential(value.removeprefix("Bearer ").strip())

    def require_credentials(self) -> None:
        model = self._model
        if self._endpoint.is_official and not (
            model.api_token or model.headers or model.vendor.local or self._credential_chain
        ):
            raise ProviderError("auth", f"There is no key for {model.provider}; {format_api_key_hint(model)}.")

    def authorize_request(self, request: Any) -> None:
        headers = request.headers
        headers.update(self._environment_headers)
        token = self._model.api_token or (self._get_google_token() if self._credential_chain == "google" else "")
        if token:
            headers["Authorization"] = f"Bearer {token}"
        elif self._credential_chain == "aws":
            self._sign_aws_request(request)
        headers.update({name: value.strip() for name, value in self._model.headers.items()})

    @cached_property
    def _aws_session(self) -> Any:
        return Session()

    def _sign_aws_request(self, request: Any) -> None:
        if not is_installed("botocore.auth"):
            raise _build_missing_extra_error("bedrock", "key", "the AWS credential chain")
        try:
            if (session_credentials := self._aws_session.get_credentials()) is None:
                raise NoCredentialsError
            credentials = session_credentials.get_frozen_credentials()
        except (BotoCoreError, ClientError) as error:
            raise AttemptError("auth", str(error)) from None
        register_credential(credentials.token or "")
        service = "bedrock" if self._endpoint.wire == "converse" else "bedrock-mantle"
        aws_request = AWSRequest(request.method, str(request.url), data=request.content)
        SigV4Auth(credentials, service, self._aws_region).add_auth(aws_request)
        request.headers.update(dict(aws_request.headers))

    @cached_property
    def _aws_region(self) -> str:
        region_match = re.search(r"\.([a-z]{2}(-[a-z]+)+-\d)\.", self._endpoint.host)
        return region_match[1] if region_match else resolve_placeholder(self._model, "region")

    @cached_property
    def _google_credentials(self) -> Any:
        return google.auth.default(scopes=["https://www.googleapis.com/auth/cloud-platform"])[0]

    def _get_google_token(self) -> str:
        if not (is_installed("google.auth.exceptions") and is_installed("requests")):
            raise _build_missing_extra_error("vertex", "token", "Google's credential chain")
        try:
            if not self._google_credentials.valid:
                self._google_credentials.refresh(Request())
        except GoogleAuthError as error:
            raise AttemptError("auth", str(error)) from None
        token: str = self._google_credentials.token
        register_credential(token)
        return token


def _read_environment_headers(endpoint: ModelEndpoint) -> dict[str, str]:
    """Return the headers that the vendor's own SDK takes from environment variables, for that vendor's protocol."""
    vendor = endpoint.model.vendor
    if endpoint.wire != vendor.wire:
        return {}
    lines = [f"{name}: {os.environ.get(variable, '')}" for name, variable in vendor.header_variables.items()]
    lines += os.environ.get(vendor.custom_headers_variable, "").splitlines()
    return {match[1]: match[2] for line in lines if (match := _HEADER_LINE_PATTERN.fullmatch(line.strip()))}


def _build_missing_extra_error(extra: str, missing: str, chain: str) -> AttemptError:
    return AttemptError(
        "auth", f"there is no {missing}, and {chain} needs the `{extra}` extra: {build_install_command(extra)}"
    )
