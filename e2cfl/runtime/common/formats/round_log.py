"""How a round and Flower's own log appear in metrics.jsonl and on the screen."""

import json
import logging
import re
from pathlib import Path
from typing import Any

from ..files import FORMAT

DETAIL = "INFO :"
"""Begins each line that belongs in the log, and on the screen only with --verbose."""

_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_TIMESTAMPED = re.compile(r"^(?:INFO|DEBUG) (\d{4}-\S+ [\d:,]+:)")
_MOST_FIGURES = 4


def append_round(metrics: Path, line: dict[str, Any]) -> None:
    with metrics.open("a") as lines:
        lines.write(json.dumps({"format": FORMAT, **line}) + "\n")


def summary_of(line: dict[str, Any]) -> str:
    parts = [
        f"{kind} {stage['answered']}/{stage['asked']} {_figures(stage['metrics'])}".strip()
        + " (clients' mean)" * (0 < len(stage["metrics"]) == len(stage.get("mean_of_clients", ())))
        for kind in ("query", "train", "evaluate")
        if (stage := line.get(kind)) and stage["asked"]
    ]
    if line["server_metrics"]:
        parts.append(f"server {_figures(line['server_metrics'])}")
    took = f"{line['seconds']:.2f} s"
    if "virtual_seconds" in line:
        took = f"{line['virtual_seconds']:,.2f} virtual s ({took} here)"
    return f"Round {line['round']} took {took}: {'; '.join(parts) or 'no client was asked'}"


def plain_line(line: str) -> str:
    """Remove the colours, and begin with `DETAIL` even where the app has turned Flower's timestamps on."""
    return _TIMESTAMPED.sub(rf"{DETAIL} \1", _COLOUR.sub("", line))


def mark_flowers_details() -> None:
    """Begin every line of an INFO record with `DETAIL`, and put each other record on the screen only once."""
    seen: set[str] = set()

    def mark(record: logging.LogRecord) -> bool:
        text = record.getMessage()
        if record.levelno > logging.INFO and text in seen:
            record.levelno, record.levelname = logging.INFO, "INFO"
        if record.levelno == logging.INFO:
            record.msg, record.args = text.replace("\n", f"\n{DETAIL}      "), ()
        elif len(seen) < 1000:
            seen.add(text)
        return True

    logging.getLogger("flwr").addFilter(mark)


def _figures(metrics: dict[str, Any]) -> str:
    numbers = [f"{name}={value:.4g}" for name, value in metrics.items() if isinstance(value, int | float)]
    return " ".join(numbers[:_MOST_FIGURES] + ["…"] * (len(numbers) > _MOST_FIGURES))
