"""Finds the files that hold credentials, by their names and by their content. Their values become secrets."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

from e2cfl.system import masking
from e2cfl.system.cache import cache_folder
from e2cfl.system.files import digest, private_folder, stamp_of, write_atomically
from e2cfl.version import __version__

CODE = (".py", ".sh", ".j2", ".ipynb")
_SETTINGS = (".toml", ".yaml", ".yml", ".cfg", ".ini", ".lock")
_LARGEST_SCANNED_BYTES = 5 * 10**6
# Anything larger is data, in which a key called `token` says nothing.
_LARGEST_SETTINGS_BYTES = 64_000
_NAMES = re.compile(
    r"[.#]?(\.?(e2c_env|envrc|[_.]netrc|pypirc|npmrc|s3cfg|pgpass|python-grid5000\.yaml)|\.env([._-].*)?"
    r"|id_(rsa|dsa|ecdsa|ed25519)|pip\.conf|kaggle\.json|.*\.(key|p12|pfx|env)"
    r"|(\.?|.*[._-])(credentials|secrets?|token)(\.(json|ya?ml|txt|toml|ini|csv))?)"
    r"([~#]|\.(bak|old|orig|save|sw.))?",
    re.I,
)
_ASSIGNMENT = re.compile(
    r"""([\w.-]+)["']?\]?(?:[ \t]*[:=][ \t]*|(?<=\bpassword)[ \t]+)(?:"([^"\n]+)"|'([^'\n]+)'|([^\s"',;]+))"""
)
_PEM_LINE = re.compile(r"(?:(?<=\\n)|(?<![\\\w+/]))[A-Za-z\d+/]{40,}={0,2}")
# Hugging Face's and Weights & Biases' keys, which the scanner does not know.
_OWN_FORMATS = {"HF_TOKEN": r"hf_[A-Za-z]{34}", "WANDB_API_KEY": r"wandb_v1_\w{40,}"}


def has_credential_name(file: Path) -> bool:
    return bool(_NAMES.fullmatch(file.name))


def is_source(file: Path) -> bool:
    """Tell whether an app needs the rest of the file, even if it holds a credential."""
    is_known_kind = file.suffix in (*CODE, *_SETTINGS) or file.match("*requirements*.txt")
    return is_known_kind and not has_credential_name(file)


def files_with_credentials(root: Path, files: Iterable[Path]) -> set[Path]:
    """Return those of the folder's files that hold any. A file is read again only once it has changed."""
    store, known = None, set[str]()
    # The stored verdicts only save time, so a cache that is damaged or closed to us is no error.
    with suppress(OSError, ValueError):
        store = private_folder(cache_folder() / "scans") / f"{digest([root, __version__])}.json"
        known = set(json.loads(store.read_bytes()))
    found, clean = set(), set()
    for file in files:
        stamp = stamp_of(file)
        secrets = [] if stamp in known and not has_credential_name(file) else _secrets_of(file)
        masking.remember(secrets)
        if secrets or has_credential_name(file):
            found.add(file)
        else:
            clean.add(stamp)
    if store and clean - known:
        with suppress(OSError):
            write_atomically(store, json.dumps(sorted(clean)))
    return found


def _secrets_of(file: Path) -> list[tuple[str, str]]:
    try:
        with file.open("rb") as stream:
            start = stream.read(4096)
            is_text = b"\0" not in start and file.stat().st_size <= _LARGEST_SCANNED_BYTES
            text = (start + stream.read()).decode(errors="replace") if is_text else ""
    except OSError:
        return []
    found = [*_in_known_formats(text)] if text else []
    if len(text) <= _LARGEST_SETTINGS_BYTES:
        found += _in_assignments(text, file)
    if has_credential_name(file) and len(text.split()) == 1 and masking.is_random(text) and not found:
        found.append((file.name, text.strip()))
    return found


def _in_assignments(text: str, file: Path) -> Iterator[tuple[str, str]]:
    is_credential_file = has_credential_name(file)
    for name, *quoted, bare in _ASSIGNMENT.findall(text):
        # In Python, a value without quotes is code.
        value = "".join(quoted) or ("" if file.suffix in (".py", ".ipynb") else bare)
        is_loose = is_credential_file or (name == "key" and len(text) < 1000)
        for secret in masking.secrets_in(name, value, by_loose_name=is_loose):
            # In other files, `password: required` is more likely than a password of one word.
            if is_credential_file or not masking.is_ordinary(secret[1]) or secret[0] == "PASSWORD":
                yield secret


def _in_known_formats(text: str) -> Iterator[tuple[str, str]]:
    for name, pattern in _formats():
        for match in pattern.finditer(text):
            if name == "PRIVATE_KEY":
                # Code may name the header alone.
                body = text[match.end() : match.end() + 20_000].partition("-----END")[0]
                yield from ((name, line) for line in _PEM_LINE.findall(body))
            elif name == "BASIC_AUTH_CREDENTIALS":
                yield from masking.secrets_in("", f"{match[0]}host")
            # Data such as proteins or base64 has such letters by chance, within longer runs of them.
            elif not any(text[at : at + 1].isalnum() for at in (match.start() - 1, match.end())):
                yield name, max([each for each in match.groups("") if len(each) > 20] or [match[0]], key=len)


@cache
def _formats() -> list[tuple[str, re.Pattern[str]]]:
    """Take only the scanner's patterns, since its own scan may ask a key's service whether the key works."""
    from detect_secrets.plugins import (
        aws,
        azure_storage_key,
        basic_auth,
        discord,
        github_token,
        gitlab_token,
        npm,
        openai,
        private_key,
        pypi_token,
        sendgrid,
        slack,
        stripe,
        telegram_token,
    )

    detectors = [
        *(aws.AWSKeyDetector(), azure_storage_key.AzureStorageKeyDetector(), basic_auth.BasicAuthDetector()),
        *(discord.DiscordBotTokenDetector(), github_token.GitHubTokenDetector(), npm.NpmDetector()),
        *(gitlab_token.GitLabTokenDetector(), openai.OpenAIDetector(), private_key.PrivateKeyDetector()),
        *(pypi_token.PypiTokenDetector(), sendgrid.SendGridDetector(), slack.SlackDetector()),
        *(stripe.StripeDetector(), telegram_token.TelegramBotTokenDetector()),
    ]
    formats = [
        (each.secret_type.upper().replace(" ", "_"), one) for each in detectors for one in each.denylist
    ]
    formats.append(("PRIVATE_KEY", re.compile("BEGIN ENCRYPTED PRIVATE KEY")))
    return formats + [(name, re.compile(pattern)) for name, pattern in _OWN_FORMATS.items()]
