"""A sweep's folder. The trials' own manifests say what is done, so a kill at any moment loses nothing."""

import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import filelock

from e2cfl.errors import E2cflError
from e2cfl.flower.checkpoints import checkpoints_under
from e2cfl.results.manifest import Manifest, read_manifest
from e2cfl.results.names import MANIFEST, REPORT, new_results_folder
from e2cfl.results.run import Run, read_run
from e2cfl.results.study import known_rounds
from e2cfl.results.sweep import LOCK, SWEEP, SweepIndex, read_sweep
from e2cfl.runs.dependence import changed_files
from e2cfl.runs.recorded import recorded_identities, recorded_settings
from e2cfl.runs.spec import RunSpec
from e2cfl.runtime.common.app.run_config import as_text
from e2cfl.runtime.common.formats.client_metrics import CLIENT_METRICS
from e2cfl.scenario.problems import short_path
from e2cfl.scenario.study import METHOD, Settings
from e2cfl.study.claims import Claims
from e2cfl.system.files import digest, write_atomically

_TRIALS = "trials"
_OWN_NAMES = (_TRIALS, "trials.csv", "rounds.csv", "table.csv", "best.yaml", REPORT)
_LONGEST_NAME = 80


class SweepFolder:
    is_shared = False

    def __init__(self, path: Path) -> None:
        self.path, self._lock = path, threading.RLock()
        self.index = SweepIndex()
        self._attempts: dict[str, list[tuple[Path, Manifest]]] = {}
        """By identity, the latest first."""
        self._by_request: dict[str, list[tuple[Path, Manifest]]] = {}
        self.since = datetime.now(UTC)
        """When the command began, or was submitted."""
        self.claims, self.index_file = Claims(), path / SWEEP
        self._known_rounds: dict[str, int] = {}
        self._latest: dict[str, Manifest] = {}

    @property
    def spent(self) -> dict[str, float]:
        return self.index.spent

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Take the folder for this command. A killed process frees it."""
        is_ours = (self.path / SWEEP).exists() or any(self.path.glob(f"{_TRIALS}/*/*/{MANIFEST}"))
        if not is_ours and (taken := [name for name in _OWN_NAMES if (self.path / name).exists()]):
            message = (
                f"{short_path(self.path)} is no sweep's folder, and a sweep would replace its {taken[0]}"
            )
            raise E2cflError(message, "name another folder with -o")
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            lock = filelock.FileLock(self.path / LOCK).acquire(timeout=2)
        except filelock.Timeout:
            hint = "wait for it, or name another folder with -o"
            raise E2cflError(f"another sweep is at work in {short_path(self.path)}", hint) from None
        except OSError as error:
            raise E2cflError(
                f"cannot write in {self.path}: {error.strerror}", "name another with -o"
            ) from None
        with lock:
            self.read()
            self.save()
            yield

    def read(self) -> None:
        self.index = read_sweep(self.path) if (self.path / SWEEP).exists() else self.index
        self._known_rounds = known_rounds(self.path)
        manifests = []
        for file in self.path.glob(f"{_TRIALS}/*/*/{MANIFEST}"):
            with suppress(E2cflError):
                manifests.append((file.parent, read_manifest(file.parent, "")))
        for folder, manifest in sorted(manifests, key=lambda each: each[1].started, reverse=True):
            if manifest.trials and manifest.status == "succeeded":
                self._latest.setdefault(folder.parent.name, manifest)
            # Release 0.1 took the fingerprint from a trial whose files were edited while it ran.
            if manifest.trials and manifest.trials[0].fingerprint:
                with suppress(E2cflError, OSError, ValueError):
                    trial = manifest.trials[0]
                    key = _request_key(trial.overrides, recorded_settings(folder, manifest, trial))
                    self._by_request.setdefault(key, []).append((folder, manifest))
                    for identity in recorded_identities(folder, manifest):
                        self._attempts.setdefault(identity, []).append((folder, manifest))

    def earlier_runs(self, spec: RunSpec, workers: int | None) -> tuple[list[Run], list[str]]:
        """Return the runs of that spec, the latest first, and the files for which others no longer count."""
        runs, changed = [], list[str]()
        for folder, manifest in self._attempts.get(spec.identity, []):
            changes = _changed_names(manifest, spec)
            simulation = manifest.simulation
            if (
                simulation
                and simulation.asked_for_workers
                and workers not in (None, simulation.options["workers"])
            ):
                changes.append("the number of workers")
            if not changes:
                runs.append(read_run(folder, self._known_rounds.get(str(folder.relative_to(self.path)), 0)))
            elif manifest.status == "succeeded" and (not changed or len(changes) < len(changed)):
                changed = changes
        return runs, changed

    def runs_of_other_versions(self, name: str, spec: RunSpec) -> list[Run]:
        """Return the finished runs that were asked for alike, whatever the app was then."""
        runs = []
        for folder, manifest in self._by_request.get(_request_key(spec.overrides, spec.settings), []):
            is_of_this_app = folder.parent.name == name or manifest.artifacts_dir == str(spec.files.folder)
            if is_of_this_app and (run := read_run(folder)).status in ("succeeded", "pruned"):
                runs.append(run)
        return runs

    def changes_since_latest(self, name: str, spec: RunSpec) -> list[str]:
        """Return the settings and files in which the spec differs from the latest run of that trial."""
        if not (latest := self._latest.get(name)) or not latest.settings:
            return []
        earlier, now = latest.settings, spec.settings
        return [key for key in earlier | now if earlier.get(key) != now.get(key)] + _changed_names(
            latest, spec
        )

    def attempts_since(self, latest: Path | None) -> list[Path]:
        """Return that attempt, and those of its trial that were cut short just before it."""
        fingerprints, found = set(), []
        for folder in sorted(latest.parent.iterdir(), reverse=True) if latest else ():
            # A job may be killed before it has written anything.
            with suppress(E2cflError, IndexError):
                manifest = read_manifest(folder, "")
                fingerprints.add(manifest.trials[0].fingerprint)
                if manifest.status != "interrupted" or len(fingerprints) > 1 or manifest.started < self.since:
                    break
                found.append(folder)
        return found

    def files_to_go_on_from(self) -> Iterator[Path]:
        """Yield those that tell another machine what is done, and the checkpoints of what was cut short."""
        yield from self.path.glob(SWEEP)
        yield from self.path.glob("trials.csv")
        for folder, manifest in {each[0]: each[1] for own in self._attempts.values() for each in own}.items():
            yield folder / MANIFEST
            for name in (
                "metrics.jsonl",
                "flower/order.json",
                "flower/pylock.toml",
                "flower/packages/*",
                "inputs/e2c_env",
            ):
                yield from (file for depth in range(3) for file in folder.glob("*/" * depth + name))
            if manifest.status == "interrupted":
                yield from checkpoints_under(folder)
                yield from folder.glob(f"**/flower/{CLIENT_METRICS}")

    def may_conclude(self) -> bool:
        """Tell whether it is for this process to write the tables, now that its loop has ended."""
        return True

    @contextmanager
    def drawing(self, key: str) -> Iterator[list[dict[str, Any]]]:
        """Yield a search's draws so far, to which the block may add."""
        draws = self.index.searches.setdefault(key, [])
        count = len(draws)
        yield draws
        if len(draws) > count:
            self.save()

    def save(self) -> None:
        with self._lock:
            # Another trial's thread may be adding to it.
            index = self.index.model_copy(update={"written": dict(self.index.written)})
            write_atomically(self.index_file, index.model_dump_json(indent=1) + "\n", mode=0o644)

    def note_spending(self, deployment: str, euros: float) -> None:
        if euros or deployment in self.index.spent:
            self.index.spent[deployment] = euros
            self.save()

    def new_attempt(self, name: str) -> Path:
        (self.path / _TRIALS / name).mkdir(parents=True, exist_ok=True)
        return new_results_folder(self.path / _TRIALS / name)


def _request_key(overrides: Settings, settings: Settings) -> str:
    """Digest all that does not come from the app, as its defaults and its libraries do."""
    others = {
        key: value for key, value in settings.items() if not key.startswith(("run_config.", "libraries"))
    }
    return digest(others | overrides)


def trial_name(settings: Settings, seed: int) -> str:
    """Name it as in `lr-0.1_strategy-fedavg_seed-0`, with a digest wherever that would lose something."""
    texts = [(key.partition(".")[2] or key, as_text(value)) for key, value in settings.items()]
    whole = "_".join(
        text if key == METHOD else f"{name}-{text}" for key, (name, text) in zip(settings, texts, strict=True)
    )
    plain = re.sub(r"[^\w.-]+", "-", re.sub(r"(\.\d{4})\d+", r"\1", whole)).lstrip(".-")
    plain = plain.encode()[:_LONGEST_NAME].decode(errors="ignore")
    is_exact = plain == whole and not any("_" in text for _, text in texts)
    return "_".join(filter(None, [plain, "" if is_exact else digest(settings)[:6], f"seed-{seed}"]))


def _changed_names(earlier: Manifest, spec: RunSpec) -> list[str]:
    changed = changed_files(earlier, spec.files, spec.settings)
    return [name.removeprefix("artifacts/").removeprefix("scenario/") for name in changed]
