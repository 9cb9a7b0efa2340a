"""Knows which values are secrets, and replaces them in text with `MASKED_<NAME>`.

A secret that could also be an ordinary word or number is masked in logs, and elsewhere only beside its name.
So no password, however badly chosen, can rename a metric or rewrite the kept source.
"""

import html
import json
import os
import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any
from urllib.parse import quote, quote_plus, unquote

MASK = "MASKED_"

_SECRET_NAME = re.compile(
    r"((?P<password>passw(or)?d|passphrase)|secret|credentials?|(api|access|secret|private|account|ssh)[-_.]?key"
    r"|client-key-data|(?P<token>token))\d*$",
    re.I,
)
# These say password in a variable's name, and not in a setting's such as `forward_pass`.
_SHORT_PASSWORD_NAME = re.compile(r"[-_.](pass|pwd?)$", re.I)
_MAYBE_SECRET_NAME = re.compile(r"key|token|secret|pass|auth(?!or)|credential", re.I)
_KEY_OF_A_TABLE = re.compile(
    r"(target|metric|label|sort|column|field|group|partition|cache|record|loss|score|public)[-_.]?key", re.I
)
_RANDOM = re.compile(
    r"(?=[a-zA-Z]*\d)(?=\d*[a-zA-Z])[a-zA-Z\d]{16,}|(?:[a-z]{1,3}[A-Z]{1,3}){5}|[\da-f]{8}(-[\da-f]{4}){3}-"
    r"|(?:[a-zA-Z]\d+[a-zA-Z]*){4}"
)
_ORDINARY = re.compile(r"[^\W\d_]+([ _./-][^\W\d_]+)?[_-]?\d{0,4}|[\d.]+|.{,7}")
_SAYS_SECRET = re.compile(r".(secret|passw)|(secret|passw(or)?d).|PRIVATE KEY", re.I)
_OF_A_TOKENIZER = re.compile(
    r"(pad|padding|[be]os|unk|mask|cls|sep|special|start|end|stop|target)[-_.]token", re.I
)
# A switch, a tokenizer's token, or what stands for a secret that is filled in later.
_NO_SECRET = re.compile(
    r"true|false|none|null|auto|default|(en|dis)abled|required|optional|prompt|never|always|.{,3}"
    rf"|[<\[].*[>\]]|\$[{{A-Z(].*|.*{{.*}}.*|{MASK}.*|x+|\*+"
    r"|(your|my)?[-_ ]?(pass(w(or)?d)?|secret|token|key)",
    re.I,
)
# People leave an @ in a password unquoted, so the last one ends it. A token may stand alone before the host.
_URL_LOGIN = re.compile(r"""(?<=://)(?:([^/\s:"']*:)([^/\s"'<>]+)|([\w.~%-]{20,}):?)(?=@[\w\[])""")
_URL_SIGNATURE = re.compile(
    r"(?i)([?&](?:amp;)?[\w-]*(?:token|signature|sig|api_?key|password)=)([\w.~%+/-]{8,})"
)
_LONGEST_ORDINARY = 23
# Anything shorter may be part of an ordinary word, and is masked only where it stands alone.
_SHORTEST_ANYWHERE = 8

_remembered: dict[tuple[str, str], None] = {}


class Secrets:
    def __init__(self, variables: Iterable[tuple[str, str]]) -> None:
        self.names: dict[str, str] = {}
        """For each way in which a secret may be written, its name."""
        self._ordinary: dict[str, list[str]] = {}
        for name, value in variables:
            self.names |= dict.fromkeys(forms := _forms(value), name)
            for form in forms if is_ordinary(value) else ():
                self._ordinary.setdefault(form, []).append(re.escape(name))
        self.distinctive = {form: name for form, name in self.names.items() if form not in self._ordinary}
        self._masks = {form: MASK + re.sub(r"\W", "_", name) for form, name in self.names.items()}
        # A mask stands for itself, so that masking twice changes nothing.
        self._masks |= {mask: mask for mask in self._masks.values()}
        longest_first = sorted(self._masks, key=len, reverse=True)
        self._pattern = re.compile("|".join(map(_pattern_of, longest_first)))

    def mask(self, text: str) -> str:
        """Mask a log, or what is shown."""
        if any(form in text for form in self.names):
            text = self._pattern.sub(lambda match: self._masks[match[0]], text)
        return without_url_secrets(text)

    def mask_result(self, text: str, label: str = "") -> str:
        """Mask what a result is made of. `label` is the key under which the text stands."""
        if not any(form in text for form in self.names):
            return text

        def replacement(match: re.Match[str]) -> str:
            if match[0] in self._ordinary:
                before = f"{label}={text[max(match.start() - 200, 0) : match.start()]}"
                names = "|".join(self._ordinary[match[0]])
                is_named = re.search(rf"""({names})(: str)?[\\"'\] ]*[:=,][\\"' ]*$""", before)
                if not is_named and not (
                    re.search(r"://[^/\s]*:$", before) and text.startswith("@", match.end())
                ):
                    return match[0]
            return self._masks[match[0]]

        return self._pattern.sub(replacement, text)

    def mask_bytes(self, content: bytes) -> bytes:
        return self.mask_result(content.decode(errors="surrogateescape")).encode(errors="surrogateescape")

    def mask_values(self, data: Any, label: str = "") -> Any:
        """Mask the texts in plain data, and leave its keys."""
        if isinstance(data, dict):
            return {key: self.mask_values(value, str(key)) for key, value in data.items()}
        if isinstance(data, list | tuple):
            return [self.mask_values(item, label) for item in data]
        if isinstance(data, str):
            # These hold what a task or an app has printed.
            is_printed = label in ("message", "output", "errors", "warnings", "notes")
            return self.mask(data) if is_printed else self.mask_result(data, label)
        return data


def without_url_secrets(text: str) -> str:
    """Mask each URL's password or signature, whether or not it is a known secret."""
    if "://" not in text:
        return text
    text = _URL_LOGIN.sub(lambda match: f"{match[1] or ''}{MASK}PASSWORD", text)
    return _URL_SIGNATURE.sub(lambda match: match[0] if MASK in match[2] else f"{match[1]}{MASK}TOKEN", text)


def is_ordinary(value: str) -> bool:
    if len(value) > _LONGEST_ORDINARY or is_random(value) or _SAYS_SECRET.search(value):
        return False
    return bool(_ORDINARY.fullmatch(value))


def is_random(value: str) -> bool:
    return bool(_RANDOM.search(value[:200]))


def could_be_secret(value: str) -> bool:
    """Rule out the likes of USE_TOKEN=false and KEY_FILE=~/key."""
    is_path = value.startswith(("/", "~", ".")) and os.path.exists(os.path.expanduser(value))  # noqa: PTH110, PTH111
    return not (is_path or _NO_SECRET.fullmatch(value))


def is_password_name(name: str) -> bool:
    return bool((named := _SECRET_NAME.search(name)) and named["password"])


def is_token_name(name: str) -> bool:
    return bool((named := _SECRET_NAME.search(name)) and named["token"])


def secrets_in(name: str, value: str, by_loose_name: bool = False) -> list[tuple[str, str]]:
    """Return the secrets that a variable or a setting holds. A name such as TARGET_KEY proves nothing."""
    value = value.strip()
    own = [(name, value)] if _is_secret(name, value, by_loose_name) and could_be_secret(value) else []
    return list(dict.fromkeys([*own, *secrets_in_urls(value)]))


def secrets_in_urls(text: str) -> list[tuple[str, str]]:
    if "://" not in text:
        return []
    found = [
        ("PASSWORD", password or token)
        for _, password, token in _URL_LOGIN.findall(text)
        if password or is_random(token)
    ]
    found += [("TOKEN", value) for _, value in _URL_SIGNATURE.findall(text) if is_random(value)]
    return [(name, form) for name, each in found for form in (each, unquote(each)) if could_be_secret(form)]


def _is_secret(name: str, value: str, by_loose_name: bool) -> bool:
    if is_token_name(name):
        # Language models have tokens too.
        is_word = value.isdecimal() or (is_ordinary(value) and not by_loose_name)
        return not (is_word or _OF_A_TOKENIZER.search(name))
    if _SECRET_NAME.search(name) or (by_loose_name and _SHORT_PASSWORD_NAME.search(name)):
        return True
    is_suspect = by_loose_name and _MAYBE_SECRET_NAME.search(name) and not _KEY_OF_A_TABLE.search(name)
    return bool(is_suspect and (is_random(value) or _SAYS_SECRET.search(value)))


def remember(secrets: Iterable[tuple[str, str]]) -> None:
    """Note names and values that are known to be secrets."""
    _remembered.update(dict.fromkeys(secrets))


def remember_among(variables: Mapping[str, Any], by_loose_name: bool = False) -> None:
    for name, value in variables.items():
        remember(secrets_in(name, value, by_loose_name) if isinstance(value, str) else ())


def known_secrets() -> tuple[tuple[str, str], ...]:
    return (*_remembered, *_among_variables(tuple(os.environ.items())))


def current_secrets() -> Secrets:
    return _secrets_of(known_secrets())


def masked(text: str) -> str:
    return current_secrets().mask(text)


def unmasked(text: str) -> str:
    """Put back the values that are known here."""
    for name, value in sorted(known_secrets(), key=lambda pair: len(pair[0]), reverse=True):
        text = text.replace(MASK + re.sub(r"\W", "_", name), value)
    return text


@lru_cache(4)
def _among_variables(variables: tuple[tuple[str, str], ...]) -> list[tuple[str, str]]:
    return [pair for name, value in variables for pair in secrets_in(name, value, by_loose_name=True)]


_secrets_of = lru_cache(4)(Secrets)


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
