"""Hearing from a submitted loop, bringing over what is new, and ending it."""

import shlex
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from e2cfl.deployment.journal import Journal
from e2cfl.deployment.ssh import Ssh
from e2cfl.deployment.teardown import destroy
from e2cfl.deployment.transfer import fetch_named
from e2cfl.detached.order import FINISHED, STOP, VIEWS, Finished
from e2cfl.detached.places import Place, Standing, place_of
from e2cfl.detached.record import CONSOLE, Ending, RunRecord, Submitted
from e2cfl.progress import Progress
from e2cfl.providers.polling import polls
from e2cfl.results.names import MANIFEST
from e2cfl.results.sweep import SWEEP
from e2cfl.runtime.common.files import read
from e2cfl.system.files import write_atomically

_NAMES_AT_ONCE, _LOG_BYTES, _SHOWN_LINES = 200, 5 * 10**6, 8
_END_SECONDS = 60
_ATTEMPT = "[0-9]" * 8 + "-" + "[0-9]" * 6


@dataclass
class Remote:
    record: RunRecord
    submitted: Submitted
    journal: Journal
    place: Place

    @classmethod
    def of(cls, record: RunRecord, progress: Progress) -> "Remote | None":
        """Return None, and end the record, if nothing of it is left there."""
        if not record.submitted:
            return None
        if journal := Journal.open(record.state):
            return cls(
                record, record.submitted, journal, place_of(journal, record.submitted.provider, progress)
            )
        record.submitted, record.ending = None, record.ending or "interrupted"
        record.save()
        return None

    def look(self) -> None:
        """Bring over what is new. If the loop has ended, note how, and remove what it has left there."""
        submitted, record = self.submitted, self.record
        # Asked first, so that all that it wrote before its end is seen.
        finished = self._finished()
        standing = self._after_its_end() if finished else self._standing()
        finished = finished or self._finished()
        if submitted.folder:
            self._fetch(is_whole=not standing.is_alive, is_finished=bool(finished))
        submitted.is_queued, submitted.standing = standing.is_queued and not submitted.fetched, standing.text
        if not standing.is_alive:
            record.ending, record.cause = (
                (finished.ending, finished.cause) if finished else self._unfinished(standing)
            )
            record.save()
            self.remove()
        else:
            record.save()
            Ssh(self.journal).close()

    def await_its_end(self, seconds: int) -> None:
        """Return early once it has finished. The scheduler is not asked."""
        file = shlex.quote(f"{self.submitted.folder}/{FINISHED}")
        self.place.run(
            f"n=0; while [ $n -lt {seconds} ] && [ ! -e {file} ]; do sleep 1; n=$((n + 1)); done",
            seconds + 120,
        )

    def stop(self, seconds: float) -> None:
        """Ask it to save and end, and after so long end it by force. No job is then left to start another."""
        folder = self.submitted.folder
        if folder:
            self.place.run(f"touch {shlex.quote(f'{folder}/{STOP}')}; true")
            self.place.cancel(folder, waiting_only=True)
            for _ in polls(seconds, 10, first_pause=1):
                if not self._standing().is_alive:
                    break
        self.place.cancel(folder, waiting_only=False)
        self.record.cause = "It was stopped."

    def remove(self) -> None:
        destroy(self.journal, self.place.progress)
        self.record.submitted, self.record.ending = None, self.record.ending or "interrupted"
        self.record.save()

    def _standing(self) -> Standing:
        return self.place.standing(self.submitted.folder) if self.submitted.folder else Standing(False)

    def _after_its_end(self) -> Standing:
        for _ in polls(_END_SECONDS, 5, first_pause=0.5):
            if not (standing := self._standing()).is_alive:
                return standing
        self.place.cancel(self.submitted.folder, waiting_only=False)
        return Standing(False)

    def _finished(self) -> Finished | None:
        text = self.submitted.folder and self.place.run(
            f"cat {shlex.quote(f'{self.submitted.folder}/{FINISHED}')} 2>/dev/null; true"
        )
        return Finished.model_validate_json(text) if text.strip() else None

    def _unfinished(self, standing: Standing) -> tuple[Ending, str]:
        if self.record.cause or not self.submitted.folder:
            return "interrupted", self.record.cause or "Its submission was cut short."
        log = self.record.folder / CONSOLE
        lines = log.read_text(errors="replace").splitlines()[-_SHOWN_LINES:] if log.exists() else []
        if self.submitted.fetched or not lines:
            return "interrupted", f"It is unfinished: {standing.text}."
        return "failed", "\n  ".join([f"It never began: {standing.text}. Its log ends:", *lines])

    def _fetch(self, is_whole: bool, is_finished: bool) -> None:
        submitted, here, is_sweep = self.submitted, self.record.folder, self.record.verb == "sweep"
        here.mkdir(parents=True, exist_ok=True)
        folder, results = shlex.quote(submitted.folder), shlex.quote(submitted.results)
        log = self.place.run(
            f"cd {folder} && tail -q -c {_LOG_BYTES} $(ls -v *.log) /dev/null 2>/dev/null; true"
        )
        write_atomically(here / CONSOLE, log, mode=0o644)
        # Before the trials, so that it names none that has not been fetched.
        newest = f'"$(ls -t {folder}/{VIEWS}/*.json | head -n 1)"'
        index = (
            self.place.run(f"cat {f'{results}/{SWEEP}' if is_finished else newest} 2>/dev/null; true")
            if is_sweep
            else ""
        )
        pattern = f"trials/*/{_ATTEMPT}" if is_sweep else _ATTEMPT
        # Those that came with it are older.
        files = f"\\( -name {MANIFEST} -o -name metrics.jsonl \\)"
        find = f"find {pattern} -maxdepth 1 {files} -newer {folder}/submitted"
        stamps: dict[str, str] = {}
        for line in sorted(
            self.place.run(f"cd {results} && {find} -printf '%T@ %p\\n' 2>/dev/null; true").splitlines()
        ):
            stamp, _, path = line.partition(" ")
            stamps[str(PurePosixPath(path).parent)] = stamp
        for attempts in _batches([name for name in stamps if submitted.fetched.get(name) != stamps[name]]):
            self._fetch_attempts(attempts, stamps, is_whole)
        if index.strip():
            write_atomically(here / SWEEP, index, mode=0o644)
        if (
            is_sweep
            and is_finished
            and "there" in self.place.run(f"[ ! -e {results}/best.yaml ] || echo there")
        ):
            fetch_named(self.place.command_for, self.place.name, submitted.results, here, ["best.yaml"])

    def _fetch_attempts(self, attempts: list[str], stamps: dict[str, str], is_whole: bool) -> None:
        """Of one that is under way, only the rounds come."""
        submitted, here = self.submitted, self.record.folder
        with tempfile.TemporaryDirectory(dir=here, prefix=".fetching-") as name:
            scratch = Path(name)

            def fetch(names: list[str]) -> None:
                fetch_named(self.place.command_for, self.place.name, submitted.results, scratch, names)

            fetch([f"{each}/{file}" for each in attempts for file in (MANIFEST, "metrics.jsonl")])
            ended = [each for each in attempts if is_whole or _has_ended(scratch / each)]
            fetch(ended)
            for each in sorted(attempts):
                if (scratch / each).exists():
                    _move_into(scratch / each, self._place_here(each, max(stamps)))
                submitted.fetched[each] = stamps[each] if each in ended else "in part"
        self.record.save()

    def _place_here(self, attempt: str, latest: str) -> Path:
        if self.record.verb == "sweep":
            return self.record.folder / attempt
        return (
            self.record.folder
            if attempt == latest
            else self.record.folder / "logs" / "earlier-jobs" / attempt
        )


def _has_ended(folder: Path) -> bool:
    return bool(read(folder / MANIFEST).get("finished"))


def _move_into(source: Path, target: Path) -> None:
    """The manifest comes last, since it says that the rest is there."""
    target.mkdir(parents=True, exist_ok=True)
    for path in sorted(source.iterdir(), key=lambda each: each.name == MANIFEST):
        if path.is_dir() and not path.is_symlink():
            _move_into(path, target / path.name)
        else:
            shutil.move(path, target / path.name)


def _batches(names: list[str]) -> list[list[str]]:
    return [names[first : first + _NAMES_AT_ONCE] for first in range(0, len(names), _NAMES_AT_ONCE)]
