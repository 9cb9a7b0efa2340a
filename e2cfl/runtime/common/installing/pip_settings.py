"""A user's settings for pip, as the variables that uv reads. It runs under a host's own Python."""

from __future__ import annotations

import configparser
import os
from pathlib import Path

# Each of pip's settings, uv's variable for it, and what separates the items of a list there.
_VARIABLES = {
    "index-url": ("UV_DEFAULT_INDEX", " "),
    "extra-index-url": ("UV_EXTRA_INDEX_URL", " "),
    "find-links": ("UV_FIND_LINKS", ","),
    "constraint": ("UV_CONSTRAINT", " "),
    "trusted-host": ("UV_INSECURE_HOST", " "),
}


def pip_settings(environment: dict[str, str]) -> dict[str, str]:
    """Read pip's files and variables, in its order of precedence."""
    parser = configparser.RawConfigParser()
    try:
        parser.read(_files(environment), encoding="utf-8-sig")
    except (configparser.Error, UnicodeDecodeError) as error:
        raise OSError(f"pip's configuration is wrong: {error}") from None
    sections = [parser[name] for name in ("global", "install") if name in parser]
    pairs = [pair for section in sections for pair in section.items()]
    pairs += [(name[4:], value) for name, value in environment.items() if name.startswith("PIP_")]
    return {name.lower().replace("_", "-"): value.strip() for name, value in pairs if value.strip()}


def uv_variables(environment: dict[str, str]) -> dict[str, str]:
    """Return the environment with pip's settings added. What it sets for uv itself wins."""
    settings = pip_settings(environment)
    added = {"UV_SYSTEM_CERTS": "1"}
    for name, (variable, separator) in _VARIABLES.items():
        if name in settings:
            added[variable] = separator.join(map(_absolute, settings[name].split()))
    if "UV_INDEX_URL" in environment:
        added.pop("UV_DEFAULT_INDEX", None)
    if "extra-index-url" in settings:
        # pip takes the best version from all indexes, where uv stops at the first that has the package.
        added["UV_INDEX_STRATEGY"] = "unsafe-best-match"
    if "client-cert" in settings:
        added["SSL_CLIENT_CERT"] = _absolute(settings["client-cert"])
    timeout = settings.get("timeout") or settings.get("default-timeout") or ""
    if timeout.partition(".")[0].isdecimal():
        added["UV_HTTP_TIMEOUT"] = timeout.partition(".")[0]
    # As with pip, these two win over the variables that all programs read.
    forced = {"SSL_CERT_FILE": _absolute(settings["cert"])} if "cert" in settings else {}
    if "proxy" in settings:
        forced.update(
            dict.fromkeys(["HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"], settings["proxy"])
        )
    return {**added, **environment, **forced}


def index_options(environment: dict[str, str]) -> list[str]:
    """Return the options for the settings that uv has no variable for."""
    is_off = pip_settings(environment).get("no-index", "").lower() in ("1", "true", "yes", "on", "y", "t")
    return ["--no-index"] if is_off else []


def _absolute(word: str) -> str:
    """Resolve a path, since uv runs in another folder."""
    path = os.path.expanduser(word)  # noqa: PTH111
    return str(Path(path).absolute()) if "://" not in word and Path(path).exists() else word


def _files(environment: dict[str, str]) -> list[str]:
    named = environment.get("PIP_CONFIG_FILE", "")
    if named == os.devnull:
        return []
    home = environment.get("HOME") or str(Path.home())
    system = [
        f"{folder}/pip/pip.conf" for folder in (environment.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(":")
    ]
    user = [
        f"{home}/.pip/pip.conf",
        f"{home}/Library/Application Support/pip/pip.conf",
        f"{environment.get('XDG_CONFIG_HOME') or home + '/.config'}/pip/pip.conf",
    ]
    site = [environment["VIRTUAL_ENV"] + "/pip.conf"] if "VIRTUAL_ENV" in environment else []
    has_named = bool(named) and Path(named).exists()
    return [*system, "/etc/pip.conf", *([] if has_named else user), *site, *([named] if has_named else [])]
