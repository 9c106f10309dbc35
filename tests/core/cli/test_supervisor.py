"""Under `profstubs run`, signals and the terminal reach the program as they would without it."""

import contextlib
import os
import pty
import re
import select
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import profstubs as ps
from support import cli, script, started, wait_until

COMMAND = [sys.executable, "-m", "profstubs"]

WAITS = """
import os, time
try:
    with ps.annotate("waiting"):
        print(os.getpid(), flush=True)
        for _ in range(6000):  # One long sleep would miss a signal that comes just before it.
            time.sleep(0.01)
finally:
    time.sleep(0.3)  # A second signal would cut this short.
    print("cleaned up")
"""


@contextlib.contextmanager
def waiting():
    with subprocess.Popen(
        [*COMMAND, "run", "-o", "run", script(WAITS)],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            yield process, int(process.stdout.readline())
        finally:
            process.kill()


@pytest.mark.parametrize("send", [os.kill, os.killpg])
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGRTMIN])
def test_a_signal_reaches_the_program_once(send, number):
    with waiting() as (process, _):
        send(process.pid, number)
        out, err = process.communicate(timeout=30)
    assert process.returncode == -number
    assert ("cleaned up" in out) == (number == signal.SIGINT)
    assert re.search(r"^waiting +1 ", err, re.MULTILINE)


def test_report_shows_a_hung_process_and_killing_run_kills_it():
    with waiting() as (process, pid):
        assert re.search(
            rf"waiting\.1, open for \S+, in program\.py \({pid}\)", cli("report").stdout
        )
        process.kill()
        wait_until(lambda: not ps.load("run").summarize().live, seconds=20)


def test_a_signal_to_all_that_has_our_command_line_reaches_the_program():
    """As with `pkill -f 'profstubs run'`."""
    with waiting() as (process, _):
        children = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
        for pid in [*map(int, children), process.pid]:
            if b"profstubs\0run" in Path(f"/proc/{pid}/cmdline").read_bytes():
                os.kill(pid, signal.SIGTERM)
        assert process.wait(30) == -signal.SIGTERM


SHELL = """
import fcntl, os, signal, subprocess, sys, termios

def take_the_terminal():
    os.tcsetpgrp(0, os.getpgrp())
    for number in (signal.SIGINT, signal.SIGTSTP, signal.SIGTTOU):
        signal.signal(number, signal.SIG_DFL)

fcntl.ioctl(0, termios.TIOCSCTTY, 0)
signal.signal(signal.SIGTTOU, signal.SIG_IGN)
job = subprocess.Popen(sys.argv[1:], process_group=0, preexec_fn=take_the_terminal)
while os.WIFSTOPPED(status := os.waitpid(job.pid, os.WUNTRACED)[1]):
    print("stopped", flush=True)
    os.killpg(job.pid, signal.SIGCONT)
print("status", os.waitstatus_to_exitcode(status), flush=True)
"""


def test_typing_ctrl_z_and_ctrl_c_work_in_a_terminal():
    program = script("print('ready'); print(input().upper())" + WAITS)
    controller, terminal = pty.openpty()
    shown = bytearray()

    def wait_for(pattern):
        while not re.search(pattern, shown):
            assert select.select([controller], [], [], 60)[0], shown
            shown.extend(os.read(controller, 4096))

    streams = dict.fromkeys(("stdin", "stdout", "stderr"), terminal)
    with started(
        sys.executable, "-c", SHELL, *COMMAND, "run", program, start_new_session=True, **streams
    ):
        wait_for(b"ready")
        for keys, answer in [
            (b"\x1a", b"stopped"),
            (b"typed\n", rb"TYPED\s+\d+\s"),
            (b"\x03", b"status -2"),
        ]:
            os.write(controller, keys)
            wait_for(answer)
    os.close(controller), os.close(terminal)
    assert b"cleaned up" in shown and b"Recorded in" in shown
