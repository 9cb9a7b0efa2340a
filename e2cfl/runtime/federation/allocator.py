"""Settings of glibc's `malloc` for Flower's programs, which make several copies of a model a round."""

import os

_VARIABLE = "GLIBC_TUNABLES"
# By default each copy is mapped anew, page by page, and given back at once. glibc ignores a name it lacks.
_SETTINGS = {"hugetlb": 1, "mmap_threshold": 2**25, "top_pad": 2**26, "trim_threshold": 2**29}


def allocator_settings(is_warm: bool) -> dict[str, str]:
    """Return the variable that has a new process use huge pages and reuse freed memory, unless it is set."""
    if not is_warm or _VARIABLE in os.environ:
        return {}
    return {_VARIABLE: ":".join(f"glibc.malloc.{name}={value}" for name, value in _SETTINGS.items())}
