"""Templates that e2cfl fills in where no Ansible runs. They have Jinja's filters, and not Ansible's."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from typing import Any


class TemplateFailed(Exception):
    pass


class Unset(TemplateFailed):
    """The template needs a variable that is not set."""


def is_template(value: object) -> bool:
    return isinstance(value, str) and ("{{" in value or "{%" in value) and not hasattr(value, "tag")


def fill(text: str, variables: Mapping[str, Any]) -> str:
    with _explained():
        return str(_environment().from_string(text).render(variables))


def fill_typed(text: str, variables: Mapping[str, Any]) -> Any:
    """Give a template that is one expression the type of its value."""
    with _explained():
        value = _compiled(text)(variables)
        # An undefined value raises only when it is used.
        as_text = str(value)
    return value if value is None or isinstance(value, bool | int | float) else as_text


@cache
def _compiled(text: str) -> Any:
    if (match := re.fullmatch(r"\{\{(.*)\}\}", text, re.DOTALL)) and "{{" not in match[1]:
        return _environment().compile_expression(match[1], undefined_to_none=False)
    return _environment().from_string(text).render


@cache
def _environment() -> Any:
    # Few files have a template, and Jinja is slow to import.
    import jinja2
    from jinja2.sandbox import SandboxedEnvironment

    return SandboxedEnvironment(undefined=jinja2.StrictUndefined)


@contextmanager
def _explained() -> Iterator[None]:
    import jinja2

    try:
        yield
    except jinja2.UndefinedError as error:
        raise Unset(str(error)) from None
    except (jinja2.TemplateError, ArithmeticError, TypeError, ValueError) as error:
        raise TemplateFailed(f"this template cannot be filled in: {error}") from None
