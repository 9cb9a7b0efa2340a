"""Finds the secrets among the environment's variables, and replaces them in text with `MASKED_<NAME>`."""

import html
import json
import os
import re
from collections.abc import Container, Iterable, Mapping
from functools import cache
from typing import Any
from urllib.parse import quote, quote_plus

MASK = "MASKED_"
_SECRET_NAME = re.compile(
    r"token(?!i[sz])|secret|key(?!board|chain|map|ring|word)|passw(or)?d|passphrase", re.I
)
_SWITCHES = ("true", "false", "none", "null", "auto", "default", "enabled", "disabled")
_SHORTEST = 4
# Anything shorter may be part of an ordinary word, and is masked only where it stands alone.
_SHORTEST_ANYWHERE = 8

_from_files: set[tuple[str, str]] = set()


def remember(variables: Mapping[str, str]) -> None:
    """Note a file's variables, which stay secret even where the environment overrides them."""
    _from_files.update(variables.items())


class Secrets:
    def __init__(self, variables: Iterable[tuple[str, str]]) -> None:
        self.names = {form: name for name, value in variables for form in _forms(value.strip())}
        """For each way in which a secret may be written, the name of its variable."""
        self._masks = {form: MASK + re.sub(r"\W", "_", name) for form, name in self.names.items()}
        # A mask stands for itself, so that masking twice changes nothing.
        self._masks |= {mask: mask for mask in self._masks.values()}
        longest_first = sorted(self._masks, key=len, reverse=True)
        self._pattern = re.compile("|".join(map(_pattern_of, longest_first)))

    def mask(self, text: str, keeps_numbers: bool = False) -> str:
        if not any(form in text for form in self.names):
            return text
        return self._pattern.sub(
            lambda match: match[0] if keeps_numbers and match[0].isdecimal() else self._masks[match[0]], text
        )

    def mask_values(self, data: Any, kept: Container[str] = ()) -> Any:
        """Mask the texts in plain data, and leave its keys."""
        if isinstance(data, dict):
            return {key: self.mask_values(value, kept) for key, value in data.items()}
        if isinstance(data, list | tuple):
            return [self.mask_values(item, kept) for item in data]
        return self.mask(data) if isinstance(data, str) and data not in kept else data


def current_secrets() -> Secrets:
    named = [pair for pair in (*_from_files, *os.environ.items()) if _SECRET_NAME.search(pair[0])]
    return _secrets_among(tuple(sorted(named)))


def masked(text: str) -> str:
    return current_secrets().mask(text)


def unmasked(text: str) -> str:
    """Put back the values of the variables that are set here."""
    names = sorted(filter(_SECRET_NAME.search, os.environ), key=len, reverse=True)
    for name in names:
        text = text.replace(MASK + name, os.environ[name])
    return text


@cache
def _secrets_among(variables: tuple[tuple[str, str], ...]) -> Secrets:
    return Secrets((name, value) for name, value in variables if not _is_a_setting(name, value.strip()))


def _is_a_setting(name: str, value: str) -> bool:
    """Recognise the likes of MAX_TOKENS=4096 and KEY_FILE=~/key, whose masking would only spoil results."""
    if re.fullmatch(r"[\d.]{1,9}", value) and not re.search("secret|pass", name, re.I):
        return True
    is_path = value.startswith(("/", "~", ".")) and os.path.exists(os.path.expanduser(value))  # noqa: PTH110, PTH111
    return is_path or len(value) < _SHORTEST or value.lower() in _SWITCHES


def _forms(value: str) -> set[str]:
    """List the value as it is, and as JSON, Python, YAML, a shell, a page and a URL write it."""
    lines = {line.strip() for line in value.splitlines() if len(line.strip()) >= _SHORTEST_ANYWHERE}
    forms = {value, *lines}
    forms |= {form.replace("'", quoted) for form in forms for quoted in ("''", "'\"'\"'", "'\\''")}
    # Twice, since Ansible logs as JSON the output of commands that print JSON.
    for _ in range(2):
        forms |= {json.dumps(form, ensure_ascii=flag)[1:-1] for form in forms for flag in (True, False)}
    in_url = [
        encode(value, safe=safe, errors="replace") for encode in (quote, quote_plus) for safe in ("", "/")
    ]
    return {*forms, *in_url, repr(value)[1:-1], html.escape(value)}


def _pattern_of(form: str) -> str:
    if len(form) >= _SHORTEST_ANYWHERE and not form.isdecimal():
        return re.escape(form)
    return rf"(?:(?<![^\W_])(?<!\d\.)|(?<=\\[nt])){re.escape(form)}(?![^\W_]|\.\d)"
