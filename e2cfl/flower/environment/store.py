"""The files that the controller keeps for hosts, at `files/DIGEST/NAME` in its cache and in theirs."""

import hashlib
import shutil
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote, urlsplit

from e2cfl.errors import E2cflError
from e2cfl.flower.environment.lock import Download
from e2cfl.flower.environment.uv import Uv
from e2cfl.system.cache import cache_folder
from e2cfl.system.files import digest, private_folder

_SILENCE_SECONDS = 180
_CHUNK_BYTES = 2**20


def stored(key: object, make: Callable[[Path], Path]) -> Path:
    """Return the file kept under the key. If there is none, `make` writes it in a scratch folder."""
    folder = private_folder(cache_folder() / "files") / digest(key)
    if not folder.exists():
        with tempfile.TemporaryDirectory(dir=private_folder(cache_folder() / "scratch")) as scratch:
            made, holder = make(Path(scratch)), Path(tempfile.mkdtemp(dir=scratch))
            shutil.move(made, holder)
            # Another command may have stored it meanwhile.
            with suppress(OSError):
                holder.rename(folder)
    return next(folder.iterdir())


def name_in_cache(file: Path) -> str:
    return str(file.relative_to(cache_folder()))


def fetch(download: Download, uv: Uv, with_login: str = "") -> Path:
    """Store a package's file as a wheel, since a host with no route out cannot get the tools to build one."""

    def make(scratch: Path) -> Path:
        file = scratch / download.filename
        if download.url.startswith("file:"):
            shutil.copyfile(unquote(urlsplit(download.url).path), file)
        else:
            _download(download, file, uv.variables, with_login)
        if download.is_wheel or download.subdirectory:
            return file
        uv.run(["build", "--wheel", "--quiet", "--out-dir", scratch / "built", file], scratch)
        # What was compiled here may not run there.
        return next(scratch.glob("built/*-none-any.whl"), file)

    return stored([download.filename, download.sha256 or download.url], make)


def _download(download: Download, file: Path, variables: dict[str, str], with_login: str) -> None:
    import requests

    place, checksum = urlsplit(download.url), hashlib.sha256()
    indexes = [urlsplit(url) for name, value in variables.items() if "INDEX" in name for url in value.split()]
    logins = [
        each
        for each in [urlsplit(with_login), *indexes]
        if each.username and (each.hostname, each.port) == (place.hostname, place.port)
    ]
    proxy = variables.get(f"{place.scheme}_proxy") or variables.get(f"{place.scheme.upper()}_PROXY")
    is_direct = not proxy or requests.utils.should_bypass_proxies(download.url, None)
    is_trusted = {place.hostname, place.netloc} & set(variables.get("UV_INSECURE_HOST", "").split())
    try:
        with (
            requests.get(
                download.url,
                auth=(unquote(logins[0].username or ""), unquote(logins[0].password or ""))
                if logins
                else None,
                proxies=None if is_direct else {place.scheme: str(proxy)},
                verify=not is_trusted and (variables.get("SSL_CERT_FILE") or True),
                cert=variables.get("SSL_CLIENT_CERT"),
                headers={"Accept-Encoding": "identity"},
                stream=True,
                timeout=_SILENCE_SECONDS,
            ) as response,
            file.open("wb") as stream,
        ):
            response.raise_for_status()
            for chunk in response.iter_content(_CHUNK_BYTES):
                checksum.update(chunk)
                stream.write(chunk)
    except requests.RequestException as error:
        hint = "check this machine's connection and its settings for pip, or give the entry `wheels`"
        raise E2cflError(f"cannot download {download.filename} for the hosts: {error}", hint) from None
    if download.sha256 not in (None, checksum.hexdigest()):
        raise E2cflError(f"{download.url} is not the file that the index describes", "try again")
