"""Whether a `Batched` function is worth its groups, judged from the times of its two forms."""

SMALLEST_GROUP = 4
LARGEST_GROUP = 128
# The first call pays for imports and caches, so it is not counted.
_CALLS_ALONE = 3
_SETBACKS = 2


class Gain:
    def __init__(self) -> None:
        self.largest_group = LARGEST_GROUP
        self.refusal = ""
        """Why its clients now train one by one."""
        self._calls = self._setbacks = 0
        self._seconds_alone = self._work_alone = 0.0

    @property
    def group_size(self) -> int:
        """How many clients may go together now."""
        is_measured = self._calls >= _CALLS_ALONE and self._work_alone > 0
        return self.largest_group if is_measured and not self.refusal else 1

    def seconds_alone(self, work: float) -> float:
        return work * self._seconds_alone / self._work_alone

    def ran_alone(self, work: float, seconds: float) -> None:
        self._calls += 1
        if self._calls > 1:
            self._work_alone += work
            self._seconds_alone += seconds

    def ran_together(self, work: float, seconds: float) -> None:
        if seconds < self.seconds_alone(work):
            self._setbacks = 0
        else:
            self.set_back("training them together was no faster")

    def set_back(self, reason: str) -> None:
        """Refuse groups after several in a row, since one may be slow from a cold start."""
        self._setbacks += 1
        if self._setbacks >= _SETBACKS:
            self.refusal = reason

    def ran_out_of_memory(self, clients: int) -> None:
        self.largest_group = clients // 2
        if self.largest_group < SMALLEST_GROUP:
            self.refusal = "there is no memory for a group"
