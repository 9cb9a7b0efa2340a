"""What commands print, and the message and exit code of a failure."""

import json
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from typing import Any

import click

from e2cfl.errors import E2cflError, RunFailed, RunInterrupted, UsageError, cause_of
from e2cfl.scenario.problems import InvalidScenario
from e2cfl.system.invocation import switch
from e2cfl.system.masking import masked

JSON_FORMAT = 1
FAILED = 1
INTERRUPTED = 130


def echo_err(text: str) -> None:
    # The terminal may be gone, and that must not stop a teardown.
    with suppress(OSError):
        click.echo(masked(text), err=True)


def describe(error: E2cflError) -> str:
    if isinstance(error, InvalidScenario):
        return error.message
    return f"error: {error.message}" + (f"\n  {error.hint}" if error.hint else "")


@contextmanager
def reported() -> Iterator[None]:
    try:
        yield
    except (click.ClickException, click.exceptions.Exit, BrokenPipeError):
        raise
    except RunInterrupted:
        sys.exit(INTERRUPTED)
    except (KeyboardInterrupt, click.Abort):
        echo_err("interrupted")
        sys.exit(INTERRUPTED)
    except UsageError as error:
        cause = "; ".join(filter(None, [error.cause, error.hint]))
        raise click.BadParameter(masked(cause), param_hint=f"--{error.option.replace('_', '-')}") from None
    except RunFailed:
        # Its cause has been shown.
        sys.exit(FAILED)
    except Exception as error:
        if switch("debug"):
            echo_err(traceback.format_exc())
        if isinstance(error, E2cflError):
            echo_err(describe(error))
        else:
            where = "" if isinstance(error, OSError) else "\n  `e2cfl --debug ...` shows where"
            echo_err(f"error: {cause_of(error)}{where}")
        sys.exit(FAILED)


def print_json(document: dict[str, Any]) -> None:
    def plain(value: Any) -> Any:
        return value.isoformat() if isinstance(value, datetime) else str(value)

    click.echo(json.dumps({"format": JSON_FORMAT} | document, indent=2, default=plain))
