"""Opening an SSH connection that many later ones go through, so that a second factor is given only once."""

import os
import signal
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress

_CHECK_SECONDS = 60
_LOGIN_SECONDS = 300
_SSH_FAILED = 255


def open_shared_login(ssh: Sequence[str]) -> str | None:
    """Log in unless that is done, and return why it failed. `ssh` is a command that would open a shell.

    Only a user at a terminal is asked anything.
    """
    program, *arguments = ssh
    try:
        check = subprocess.run(
            [program, "-O", "check", *arguments], capture_output=True, timeout=_CHECK_SECONDS
        )
        if check.returncode == 0:
            return None
        can_ask = has_terminal()
        # The connection outlives this command, so it must hold no pipe of ours. Nor may its jump hosts
        # be in our process group, where Ctrl-C would end them just when finalize needs them.
        with (
            tempfile.TemporaryFile("w+", errors="replace") as errors,
            subprocess.Popen(
                [program, *([] if can_ask else ["-oBatchMode=yes"]), *arguments, "true"],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=errors,
                process_group=0 if can_ask else None,
                start_new_session=not can_ask,
            ) as login,
        ):
            try:
                with _in_foreground(login.pid) if can_ask else nullcontext():
                    code = login.wait(_LOGIN_SECONDS)
            finally:
                login.kill()
            if code == -signal.SIGINT:
                os.kill(os.getpid(), signal.SIGINT)
            errors.seek(0)
            return errors.read() or "the connection closed" if code == _SSH_FAILED or code < 0 else None
    except subprocess.TimeoutExpired as error:
        return f"no answer within {error.timeout:.0f} s"


def has_terminal() -> bool:
    with suppress(OSError):
        return os.tcgetpgrp(0) == os.getpgrp()
    return False


@contextmanager
def _in_foreground(group: int) -> Iterator[None]:
    """Lend it the terminal, as a shell does."""
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTTOU])
    try:
        os.tcsetpgrp(0, group)
        # It is stopped if it has asked already.
        os.killpg(group, signal.SIGCONT)
        yield
    finally:
        with suppress(OSError):
            os.tcsetpgrp(0, os.getpgrp())
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
