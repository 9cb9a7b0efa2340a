"""Which of a run's rounds give its figure."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from e2cfl.scenario.flower import Positive
from e2cfl.scenario.section import Section

Direction = Literal["maximize", "minimize"]
FORMS = "write last, {last: 5}, best, or {best_by: val_accuracy}"


def _direction(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    return {"max": "maximize", "min": "minimize"}.get(value, value.replace("ise", "ize"))


WrittenDirection = Annotated[Direction, BeforeValidator(_direction)]


class Score(Section):
    last: Positive | None = Field(None, description="The mean of so many last rounds.")
    best: bool = Field(False, description="The metric's own best round. `score: best` stands for this.")
    best_by: str | None = Field(None, description="The round in which this other metric was best.")
    direction: WrittenDirection | None = Field(
        None, description="Which way `best_by` is better, where its name does not tell."
    )

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, data: Any) -> Any:
        if data is None or isinstance(data, dict | Score):
            return data
        if data in ("last", "best"):
            return {data: 1}
        if match := re.fullmatch(r"\{? *(last|best[-_]by) *[:= ] *(\S.*?) *\}?", str(data)):
            return {match[1].replace("-", "_"): match[2]}
        raise ValueError(f"{data!r} is no score; {FORMS}")

    @model_validator(mode="after")
    def _is_one(self) -> Self:
        if sum(map(bool, (self.last, self.best, self.best_by))) != 1:
            raise ValueError(f"a score is of one kind; {FORMS}")
        return self

    @property
    def in_words(self) -> str:
        """Follows a metric's name, as in "accuracy in the last round"."""
        if self.best_by:
            return f"in the round with the best {self.best_by}"
        if self.best:
            return "in the best round"
        return "in the last round" if self.last == 1 else f"averaged over the last {self.last} rounds"


LAST_ROUND = Score.model_construct(last=1)
