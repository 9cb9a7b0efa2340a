"""Reading the text of a traceback, which is all that comes back from a client."""

import re

_FRAME = re.compile(r'^ *File "(.+)", line (\d+)', re.MULTILINE)
_OF_A_LIBRARY = re.compile(r"^<|/(site|dist)-packages/|/lib(64)?/python3|/e2cfl_runtime/")


def cause_of(text: str) -> str:
    """Return the line of a traceback that names the exception, or else the first line."""
    after_frames = text.rpartition('\n  File "')[2].splitlines()[1:] if '\n  File "' in text else []
    lines = [line for line in after_frames or text.splitlines() if line[:1].strip()]
    return (lines[0] if lines else "no reason was given")[:300]


def apps_line(text: str) -> str:
    """Return the innermost place in the app's own code, as in `my_app/task.py:27`, or nothing."""
    places = [(file, line) for file, line in _FRAME.findall(text) if not _OF_A_LIBRARY.search(file)]
    return f"{'/'.join(places[-1][0].split('/')[-2:])}:{places[-1][1]}" if places else ""


def in_one_line(text: str) -> str:
    return f"{cause_of(text)} (at {place})" if (place := apps_line(text)) else cause_of(text)
