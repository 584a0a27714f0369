"""Identifies, by path alone, files that hold credentials and files that control the agent's permissions."""

import re
from pathlib import PurePath

# Relative to a home directory. The same names are secret anywhere else too, since projects keep copies of them.
SECRET_HOME_PATHS = (
    ".ssh",
    ".gnupg",
    ".aws",
    ".azure",
    ".kube",
    ".oci",
    ".password-store",
    ".netrc",
    "_netrc",
    ".authinfo",
    ".git-credentials",
    ".npmrc",
    ".pypirc",
    ".pgpass",
    ".my.cnf",
    ".s3cfg",
    ".boto",
    ".vault-token",
    ".bash_history",
    ".zsh_history",
    ".claude.json",
    ".claude/.credentials.json",
    ".codex/auth.json",
    ".gemini/oauth_creds.json",
    ".pi/agent/auth.json",
    ".docker/config.json",
    ".cargo/credentials",
    ".cargo/credentials.toml",
    ".gem/credentials",
    ".m2/settings.xml",
    ".gradle/gradle.properties",
    ".terraform.d/credentials.tfrc.json",
    ".cache/huggingface/token",
    ".cache/huggingface/stored_tokens",
    ".config/gcloud",
    ".config/gh/hosts.yml",
    ".config/git/credentials",
    ".config/github-copilot",
    ".config/doctl",
    ".config/op",
    ".config/osmo",
    ".config/rclone",
    ".config/sops",
    ".config/google-chrome",
    ".config/chromium",
    ".mozilla",
    ".local/share/keyrings",
    ".local/share/kwalletd",
    ".local/share/python_keyring",
    ".local/share/opencode/auth.json",
    "Library/Keychains",
    "Library/Cookies",
    "Library/Application Support/Google/Chrome",
    "Library/Application Support/Firefox",
)

_SECRET_NAME_PATTERN = re.compile(
    r"""( \.env(rc)?([._-].*)? | .+\.env | \.flaskenv | \.dev\.vars | \.htpasswd | \.?secrets?\.(json|ya?ml|toml)
        | (id_|ssh_host_)(rsa|dsa|ecdsa|ed25519)([_-][^.]*)? | .+\.(pem|key|p8|p12|pfx|ppk|jks|keystore|kdbx|tfstate)
        | \.?credentials\.(json|ya?ml|toml) | (client_secret|service[_-]?account).*\.json
        )(~|\.(bak|backup|old|orig|save|swp))?""",
    re.VERBOSE | re.DOTALL,
)
_PUBLIC_NAME_PATTERN = re.compile(
    r"(.*[._-])?(example|sample|template|dist)(\.env)? | (cacert|ca-bundle|(full)?chain|(.*[._-])?pub(lic)?)\.pem",
    re.VERBOSE,
)
_SECRET_PATH_REGEXES = (*(re.escape(path.casefold()) for path in SECRET_HOME_PATHS), r"\.envs", r"\.secrets")
_SECRET_PATH_PATTERN = re.compile(
    rf"/({'|'.join(_SECRET_PATH_REGEXES)})(/|$)|^/proc/.+/(environ|cmdline|mem)$|^/etc/g?shadow-?$"
)

# Settings, hooks and skills that this or another program applies without approval.
_PROTECTED_DIRECTORIES = frozenset({".omd", ".git", ".hg", ".husky", ".githooks", ".agents", ".claude", ".codex"})
_PROTECTED_FILES = frozenset(
    {".mcp.json", ".gitconfig", ".gitmodules", ".envrc", ".ripgreprc", ".pre-commit-config.yaml"}
    | {f"{dot}lefthook{local}.{kind}" for dot in ("", ".") for local in ("", "-local") for kind in ("yml", "yaml")}
    | {".profile", ".bashrc", ".bash_profile", ".bash_login", ".zshrc", ".zshenv", ".zprofile"}
)
PROTECTED_NAMES = _PROTECTED_DIRECTORIES | _PROTECTED_FILES

_GUARDED_NAMES = {path.casefold().rpartition("/")[2] for path in SECRET_HOME_PATHS} | PROTECTED_NAMES
# A verbose pattern for the case-folded name of each outermost path for which a predicate below is true.
GUARDED_NAME_PATTERN = rf"""
    ( {_SECRET_NAME_PATTERN.pattern} | {"|".join(map(re.escape, sorted(_GUARDED_NAMES)))}
    | \.envs | \.secrets | config | .*\.tfvars(\.json)? )[. ]*(::\$data)? | .*\\.*"""


def is_secret(path: PurePath | str) -> bool:
    """Return whether `path` conventionally holds credentials, ignoring case."""
    text = str(path).replace("\\", "/").casefold()
    name = _strip_windows_suffix(text.rpartition("/")[2])
    if _SECRET_NAME_PATTERN.fullmatch(name) and not _PUBLIC_NAME_PATTERN.fullmatch(name):
        return True
    return _SECRET_PATH_PATTERN.search(text if text.startswith("/") else f"/{text}") is not None


def has_secret_values(path: PurePath | str) -> bool:
    """Return whether `path` is secret or is a Terraform variable file, which is readable but holds passwords."""
    return is_secret(path) or str(path).lower().endswith((".tfvars", ".tfvars.json"))


def is_protected(relative_path: PurePath | str) -> bool:
    """Return whether a write to `relative_path` could extend the agent's permissions or run an unapproved program."""
    parts = str(relative_path).replace("\\", "/").casefold().split("/")
    return any(_strip_windows_suffix(part) in PROTECTED_NAMES for part in parts) or parts[-3:] == [
        ".config",
        "git",
        "config",
    ]


def _strip_windows_suffix(name: str) -> str:
    """Remove the trailing dots, spaces and default stream name that Windows ignores in `name`."""
    return name.removesuffix("::$data").rstrip(". ")
