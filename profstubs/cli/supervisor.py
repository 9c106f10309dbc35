"""Running a command so that signals reach it as if it had been started directly."""

from __future__ import annotations

import os
import signal
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn

# A signal sent to us alone must be passed on. One sent to the whole group (Ctrl-C, `timeout`, a
# job scheduler) has reached the command already, and a second would interrupt its clean-up. The
# two look alike, even in `siginfo_t`. So a witness waits in the same group with signals blocked,
# and passes on only those that it did not get too. If we are killed, its input ends and it kills
# the command.
#
# The witness cannot be a fork. That has our name, so `pkill profstubs` would reach it too, and the
# signal would be taken for the group's and lost. Nor can the command have a group of its own: it
# would have to take the terminal from the rest of a pipeline, and miss a SIGKILL or a SIGSTOP
# that is sent to the job.
_WITNESS = """
import os, signal, sys, time
command = 0
for line in sys.stdin:
    word, number = line.split()
    if word == "watch":
        command = int(number)
        continue
    time.sleep(0.02)
    if int(number) in signal.sigpending():
        signal.sigwait([int(number)])
    else:
        os.kill(command, int(number))
if command:
    os.kill(command, signal.SIGKILL)
"""

# Not passed on: signals that cannot be caught, that stop the whole job, or that are about us.
_KEPT = "KILL STOP TSTP TTIN TTOU CHLD SEGV BUS FPE ILL TRAP SYS PIPE XFSZ".split()  # noqa: SIM905


def supervise(
    command: list[str], environment: dict[str, str], started: Callable[[], None], sent: set[int]
) -> int:
    """Return the command's exit status, negative if a signal ended it. `sent` gets each signal."""
    if sys.platform == "win32":
        with subprocess.Popen(command, env=environment) as child:
            signal.signal(signal.SIGINT, signal.SIG_IGN)
            started()
        return child.returncode

    kept = {getattr(signal, f"SIG{name}") for name in _KEPT}
    passed_on = signal.valid_signals() - kept
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, passed_on | {signal.SIGCHLD})
    # With a handler, because some systems discard a SIGCHLD that would be ignored.
    signal.signal(signal.SIGCHLD, lambda *_: None)
    try:
        with subprocess.Popen(
            [sys.executable, "-I", "-S", "-c", _WITNESS], stdin=subprocess.PIPE, bufsize=0
        ) as witness:

            def tell(word: str, number: int) -> None:
                assert witness.stdin is not None
                try:
                    witness.stdin.write(f"{word} {number}\n".encode())
                except BrokenPipeError:
                    if word == "pass":
                        child.send_signal(number)

            child = subprocess.Popen(
                command,
                env=environment,
                close_fds=False,
                preexec_fn=lambda: signal.pthread_sigmask(signal.SIG_SETMASK, mask),
            )
            tell("watch", child.pid)
            started()
            while child.poll() is None:
                number = signal.sigwait(passed_on | {signal.SIGCHLD})
                if number != signal.SIGCHLD:
                    sent.add(number)
                    tell("pass", number)
            witness.kill()
        for number in signal.sigpending() & passed_on:  # They were the command's.
            sent.add(signal.sigwait([number]))
        return child.returncode
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def exit_like(status: int) -> NoReturn:
    """End as the command did, by its signal if it was one."""
    if status < 0 and sys.platform != "win32":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # Ours would replace the command's.
        with suppress(OSError):  # SIGKILL has no handler to reset.
            signal.signal(-status, signal.SIG_DFL)
        os.kill(os.getpid(), -status)
    sys.exit(status if status >= 0 else 128 - status)
