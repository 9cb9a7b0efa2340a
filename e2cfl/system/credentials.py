"""Finds the files that hold credentials, by their names and by their content. Their values become secrets."""

import io
import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

from e2cfl.system import masking
from e2cfl.system.cache import cache_folder
from e2cfl.system.files import digest, private_folder, stamp_of, write_atomically
from e2cfl.version import __version__

_CODE = (".py", ".ipynb")
_SETTINGS = (".toml", ".yaml", ".yml", ".cfg", ".ini", ".lock", ".sh", ".j2")
_TABLES = (".csv", ".tsv", ".jsonl", ".ndjson")
_LARGEST_SCANNED_BYTES = 5 * 10**6
# Anything larger is data, in which a key called `token` says nothing. So is a key with many values.
_LARGEST_SETTINGS_BYTES, _MOST_VALUES = 64_000, 3
_BACKUP = r"([~#]|\.(bak|old|orig|save|sw.))?"
_ENV_NAMES = re.compile(rf"[.#]?(\.?(e2c_env|envrc)|\.env([._-].*)?|.*\.env){_BACKUP}", re.I)
_NAMES = re.compile(
    r"[.#]?(\.?([_.]netrc|pypirc|npmrc|s3cfg|pgpass|htpasswd|python-grid5000\.yaml)"
    r"|id_(rsa|dsa|ecdsa|ed25519)|pip\.conf|rclone\.conf|kaggle\.json|.*\.(p12|pfx|ppk|jks|keytab)"
    rf"|(\.?|.*[._-])(credentials|secrets)(\.(json|ya?ml|txt|toml|ini|csv))?){_BACKUP}",
    re.I,
)
# Data has these names too, such as `answers.key` and `id_to_token.json`, so the content decides.
_SUSPECT_NAMES = re.compile(
    rf"(.*\.key|(.*[._-])?(secret|token|password|(api_?)?key)(\.(json|ya?ml|txt|toml|ini))?){_BACKUP}", re.I
)
_ASSIGNMENT = re.compile(
    r"""(?<![\w.-])([\w.-]+)["']?\]?(?:: str(?= =))?"""
    r"""[ \t]*[:=][ \t]*"""
    r"""(?:"([^"\n]{1,9999})"|'([^'\n]{1,9999})'|([^\s"',;]+))"""
)
_DEFAULT_OF_A_VARIABLE = re.compile(r"""(?:getenv|environ\.\w+)\(["'](\w+)["'], *["']([^"'\n]+)["']""")
_OF_A_HASH = re.compile(r"(revision|commit|sha\d*|md5|checksum|model|(run|experiment)_id)$", re.I)
_PEM_LINE = re.compile(r"(?:(?<=\\n)|(?<![\\\w+/]))[A-Za-z\d+/]{40,}={0,2}")
# Those that the scanner does not know.
_OWN_FORMATS = (
    ("PRIVATE_KEY", "BEGIN ENCRYPTED PRIVATE KEY"),
    ("HF_TOKEN", r"hf_[A-Za-z]{34}"),
    ("WANDB_API_KEY", r"wandb_v1_\w{40,}"),
    ("WANDB_API_KEY", r"""wandb[. ]login[( ](?:key ?= ?)?\\?["']?([\da-f]{40})"""),
    ("GITHUB_TOKEN", r"github_pat_\w{80,}"),
    ("GOOGLE_API_KEY", r"AIza[\w-]{35}"),
    ("ANTHROPIC_API_KEY", r"sk-ant-[\w-]{80,}"),
    ("DOCKER_AUTH", r'"auth": ?"([A-Za-z\d+/]{21,}={0,2})"'),
    ("BEARER_TOKEN", r"Bearer ((?=[\w.~+/-]*\d)[\w.~+/-]{24,}=*)"),
)


def is_env_file(file: Path) -> bool:
    return bool(_ENV_NAMES.fullmatch(file.name))


def has_credential_name(file: Path) -> bool:
    return is_env_file(file) or bool(_NAMES.fullmatch(file.name))


def is_source(file: Path) -> bool:
    """Tell whether an app needs the rest of the file, even if it holds a credential."""
    is_named = any(
        map(file.match, ("*requirements*.txt", "*config*.json", "*settings*.json", "*params*.json"))
    )
    return (is_named or file.suffix in (*_CODE, *_SETTINGS)) and not has_credential_name(file)


def files_with_credentials(root: Path, files: Iterable[Path]) -> set[Path]:
    """Return those of the folder's files that hold any. A file is read again only once it has changed."""
    store, known = None, set[str]()
    # The stored verdicts only save time, so a cache that is damaged or closed to us is no error.
    with suppress(OSError, ValueError):
        store = private_folder(cache_folder() / "scans") / f"{digest([root, __version__])}.json"
        known = set(json.loads(store.read_bytes()))
    found, clean = set(), set()
    for file in files:
        # Links of other names share a stamp.
        secrets = [] if (stamp := f"{file.name} {stamp_of(file)}") in known else _secrets_of(file)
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
            start, size = stream.read(4096), file.stat().st_size
            is_text = b"\0" not in start and size <= _LARGEST_SCANNED_BYTES
            text = (start + stream.read()).decode("utf-8-sig", "replace") if is_text else ""
    except OSError:
        return []
    is_suspect = has_credential_name(file) or bool(_SUSPECT_NAMES.fullmatch(file.name))
    found = [*_in_known_formats(text)] if text else []
    if file.suffix == ".ipynb":
        # A notebook is JSON, so its code and what that printed are quoted.
        text = text.replace('\\"', "'").replace("\\n", "\n")
    is_small = len(text) <= _LARGEST_SETTINGS_BYTES
    if has_credential_name(file) or file.suffix in _CODE or (is_small and file.suffix not in _TABLES):
        found += _not_in_columns(
            [*_in_assignments(text, file, is_suspect), *masking.secrets_in_urls(text)], file
        )
    elif is_source(file):
        found += masking.secrets_in_urls(text)
    if is_suspect and not found and is_small and len(text.split()) == 1 and masking.is_random(text):
        found.append((file.name, text.strip()))
    elif is_suspect and not found and not is_text and size <= _LARGEST_SETTINGS_BYTES:
        found.append((file.name, start[:32].hex()))
    return found


def _not_in_columns(found: list[tuple[str, str]], file: Path) -> list[tuple[str, str]]:
    if has_credential_name(file) or is_source(file):
        return found
    counts = Counter(name for name, _ in set(found))
    return [each for each in found if counts[each[0]] <= _MOST_VALUES]


def _in_assignments(text: str, file: Path, is_suspect: bool) -> Iterator[tuple[str, str]]:
    if is_env_file(file):
        from dotenv.parser import parse_stream

        for each in parse_stream(io.StringIO(text)):
            name, value = each.key or "", each.value or ""
            yield from masking.secrets_in(name, value, by_loose_name=True)
            if _looks_generated(value) and not _OF_A_HASH.search(name):
                yield name, value
    if "netrc" in file.name:
        text = re.sub(r"\bpassword\s+", "password=", text)
    defaults = [(name, value, "") for name, value in _DEFAULT_OF_A_VARIABLE.findall(text)]
    for name, *quoted, bare in [*_ASSIGNMENT.findall(text), *defaults]:
        # In Python, a value without quotes is code.
        value = "".join(quoted) or ("" if file.suffix in _CODE or "(" in bare else bare)
        # Kaggle's file has a `key`, and a shell script sets variables.
        is_loose = is_suspect or (name == "key" and len(text) < 1000) or file.suffix == ".sh"
        for secret in masking.secrets_in(name, value, by_loose_name=is_loose):
            if has_credential_name(file) or _is_convincing(*secret, is_source(file)):
                yield secret


def _looks_generated(value: str) -> bool:
    """Tell a key from a name such as `mobilenetv3small100`, whose kind of character seldom changes."""
    runs = re.findall(r"[a-zA-Z\d]{16,}|[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}", value)
    is_varied = any(len(re.findall(r"\d+|[A-Z]?[a-z]+|[A-Z]+", run)) > 0.3 * len(run) for run in runs)
    return is_varied and masking.is_random(value) and not value.startswith(("/", "~", "./", "../"))


def _is_convincing(name: str, value: str, is_in_source: bool) -> bool:
    """Tell whether a value is a secret although nothing but the word before it says so."""
    if masking.is_random(value):
        return True
    # As in SECRET_KEY = "secret_key", which names a field.
    is_a_field = re.sub(r"[\W_]", "", value).lower() in re.sub(r"[\W_]", "", name).lower()
    if is_a_field or value.isdecimal() or " " in value:
        return False
    if masking.is_password_name(name):
        return is_in_source or bool(re.search(r"\d", value))
    if masking.is_token_name(name):
        return len(value) >= 16 and bool(re.fullmatch(r"[\w.-]*\d[\w.-]*", value))
    return not (masking.is_ordinary(value) or re.fullmatch(r"[a-z]+([_.][a-z]+)*\W?", value))


def _in_known_formats(text: str) -> Iterator[tuple[str, str]]:
    for name, pattern in _formats():
        for match in pattern.finditer(text):
            if name == "PRIVATE_KEY":
                # Code may name the header alone.
                body = text[match.end() : match.end() + 20_000].partition("-----END")[0]
                yield from ((name, line) for line in _PEM_LINE.findall(body))
            # Data such as proteins or base64 has such letters by chance, within longer runs of them.
            elif not any(text[at : at + 1].isalnum() for at in (match.start() - 1, match.end())):
                yield name, max([each for each in match.groups("") if len(each) > 20] or [match[0]], key=len)


@cache
def _formats() -> list[tuple[str, re.Pattern[str]]]:
    """Take only the scanner's patterns, since its own scan may ask a key's service whether the key works."""
    from detect_secrets.plugins import (
        aws,
        azure_storage_key,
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
        *(aws.AWSKeyDetector(), azure_storage_key.AzureStorageKeyDetector()),
        *(discord.DiscordBotTokenDetector(), github_token.GitHubTokenDetector(), npm.NpmDetector()),
        *(gitlab_token.GitLabTokenDetector(), openai.OpenAIDetector(), private_key.PrivateKeyDetector()),
        *(pypi_token.PypiTokenDetector(), sendgrid.SendGridDetector(), slack.SlackDetector()),
        *(stripe.StripeDetector(), telegram_token.TelegramBotTokenDetector()),
    ]
    formats = [
        (each.secret_type.upper().replace(" ", "_"), one) for each in detectors for one in each.denylist
    ]
    return formats + [(name, re.compile(pattern)) for name, pattern in _OWN_FORMATS]
