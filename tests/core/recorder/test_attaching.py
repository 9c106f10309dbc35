"""`profstubs attach`, always to a process that the test has started."""

import contextlib
import os
import signal
import sys
import tempfile
import time
from pathlib import Path

import pytest

import profstubs as ps
from support import Recorded, cli, python, refused, script, started, wait_until

# Only a decorator, on a thread that is not the main one: the hardest process to reach.
SERVER = """
import sys, threading

@ps.annotate
def job():
    pass

def serve():
    print(flush=True)
    for line in sys.stdin:
        job()
        print(eval(line), flush=True)

(thread := threading.Thread(target=serve)).start()
thread.join()
"""


@contextlib.contextmanager
def server(source=SERVER, launcher=()):
    with started(*launcher, sys.executable, script(source)) as process:
        process.stdout.readline()
        yield process
        process.stdin.close()
        assert process.wait() == 0 and not process.stderr.read()


def ask(process, expression="ps.enabled()"):
    print(expression, file=process.stdin, flush=True)
    return process.stdout.readline().strip()


@contextlib.contextmanager
def attached(process, *options):
    with started(sys.executable, "-m", "profstubs", "attach", process.pid, *options) as command:
        assert (line := command.stderr.readline()).startswith("Recording"), line
        yield command


def test_it_records_until_ctrl_c_and_can_be_done_again():
    with server() as process:
        for name in ("first", "second"):
            assert ask(process) == "False"
            with attached(process, "-o", name) as command:
                assert [ask(process, "0") for _ in range(3)] == ["0"] * 3
                command.send_signal(signal.SIGINT)
                assert "3 ranges" in command.stderr.read() and command.wait() == 0
    assert Recorded("first").names == Recorded("second").names == ["job"] * 3


def test_it_ends_at_its_duration_or_with_the_process():
    with server() as process:
        assert "No ranges" in cli("attach", process.pid, "--duration", "200ms").stderr
        assert ask(process) == "False"
        with attached(process, "-o", "run") as command:
            ask(process)
            process.stdin.close()
            assert "1 range" in command.stderr.read()


def test_the_processes_below_join_one_recording_also_when_they_are_new():
    launcher = ["sh", "-c", '"$0" "$1"; "$0" "$1"']
    with server(SERVER.replace("sys.stdin", "iter(input, 'stop')"), launcher) as shell:
        with attached(shell, "-o", "run") as command:
            ask(shell), ask(shell, "stop")
            assert ask(shell) == "True"
            print("stop", file=shell.stdin, flush=True)
            assert "2 processes" in command.stderr.read()


def test_new_workers_of_a_parent_without_profstubs_join_from_their_first_range():
    worker = script("ps.mark('first')", "worker.py")
    loop = f"echo; read _; for i in 1 2 3 4 5 6 7 8; do {sys.executable} {worker}; done"
    idle = f"{sys.executable} -c 'import profstubs, time; print(flush=True); time.sleep(600)'"
    with started("sh", "-c", f"{idle} & {loop}; kill $!") as shell:
        shell.stdout.readline(), shell.stdout.readline()
        with attached(shell, "-o", "run") as command:
            print(file=shell.stdin, flush=True)
            assert "Marks: first (8)" in command.stderr.read()
        assert not os.path.lexists(f"/dev/shm/profstubs-{shell.pid}")


def test_an_exception_of_a_signal_handler_passes_through_the_joining():
    interrupted = """
import signal, sys

class TimeLimit(Exception):
    pass

def on_alarm(*_):
    raise TimeLimit

def on_import(event, arguments):
    if event == "import" and arguments[0].endswith("recorder.control") and not raised:
        raised.append(signal.signal(signal.SIGALRM, on_alarm))
        signal.raise_signal(signal.SIGALRM)

raised, job = [], ps.annotate("job")(lambda: None)
sys.addaudithook(on_import)
print(flush=True)
for line in sys.stdin:
    try:
        print(job(), flush=True)
    except TimeLimit:
        print("TimeLimit", flush=True)
"""
    with server(interrupted) as process, attached(process, "-o", "run") as command:
        assert [ask(process), ask(process)] == ["TimeLimit", "None"]
        command.terminate()
        assert "1 range" in command.stderr.read()


def test_the_recording_ends_if_the_command_is_killed():
    with server() as process, attached(process, "-o", "run") as command:
        assert ask(process) == "True"
        command.kill(), command.wait()
        wait_until(lambda: ask(process) == "False")
        assert "still recording" not in ps.load("run").summary()
        assert not os.path.lexists(f"/dev/shm/profstubs-{process.pid}")


def test_functions_that_come_and_go_do_no_harm():
    churning = """
import itertools, threading
def churn():
    for i in itertools.count():
        ps.annotate("churn")(lambda: None)
threading.Thread(target=churn, daemon=True).start()
"""
    with server(churning + SERVER) as process:
        for attempt in range(5):
            with attached(process, "-o", attempt) as command:
                ask(process)
                command.terminate(), command.wait()
            assert Recorded(str(attempt)).names == ["job"]


def test_a_process_that_is_recording_is_left_as_it_is():
    with server("ps.profile('own').start()\n" + SERVER) as process:
        with attached(process, "-o", "run") as command:
            ask(process)
            assert "is already recording to" in command.stderr.read() and command.wait() == 1
    assert Recorded("own").names == ["job"] and not os.path.exists("run")


def test_what_cannot_be_attached_to_is_refused():
    with started("sleep", 60) as process:
        assert "has imported profstubs" in refused("attach", process.pid)
        process.kill(), process.wait()
        assert f"there is no process {process.pid}" in refused("attach", process.pid)
    assert os.listdir() == []


def test_another_build_is_not_written_to():
    disguise = """
import os
from profstubs._core import hot
memory = os.open("/proc/self/mem", os.O_RDWR)
for line in open("/proc/self/maps"):
    if hot.__file__ in line and " rw" in line:
        start, end = (int(word, 16) for word in line.split()[0].split("-"))
        if (at := os.pread(memory, end - start, start).find(hot.DOORBELL_MAGIC)) >= 0:
            os.pwrite(memory, b"profstubs doorbell 9", start + at)
"""
    with server(disguise + SERVER) as process:
        assert "another release of profstubs" in refused("attach", process.pid)
        assert ask(process) == "False"


# The tests may run from a folder that only root can read, so all is imported first.
AS_NOBODY = """
import argparse, os, profstubs.cli.attach, profstubs.recorder.attaching
with ps.profile("warm"):
    ps.annotate("warm")(lambda: argparse.ArgumentParser().format_help())()
os.setuid(65534)
"""


def test_another_user_is_refused_with_the_remedy():
    with server() as process:
        call = f"raise SystemExit(profstubs.cli.main(['attach', '{process.pid}']))"
        done = python(AS_NOBODY + call, status=1)
        assert "does not let you debug" in done.stderr and "sudo" in done.stderr
        assert ask(process) == "False"


def test_root_attaches_to_another_users_process():
    with server(AS_NOBODY + SERVER) as process, tempfile.TemporaryDirectory() as outer:
        with attached(process, "-o", Path(outer, "out of reach")) as command:
            ask(process)
            assert "give -o a folder that it can reach" in command.stderr.read()
        os.chmod(outer, 0o755)
        with attached(process, "-o", f"/proc/{process.pid}/root{outer}/run") as command:
            assert ask(process) == "True"
            command.terminate()
            assert "1 range" in command.stderr.read()


# Nothing is annotated. Its main thread keeps running Python, and collects garbage when asked to.
PLAIN = """
import gc, select, sys

gc.disable()
print(flush=True)
while True:
    try:
        while not select.select([sys.stdin], [], [], 0.005)[0]:
            pass
    except BaseException as error:
        print(repr(error), flush=True)
    else:
        if not (line := sys.stdin.readline()):
            break
        print(eval(line), flush=True)
"""
JOINED = "'begin_collection' in repr(gc.callbacks)"


@contextlib.contextmanager
def plain(source=PLAIN, launcher=(), flags=()):
    Path("plain.py").write_text(source)
    with started(*launcher, sys.executable, *flags, "plain.py") as process:
        process.stdout.readline()
        yield process
        process.stdin.close()
        assert process.wait() == 0 and not process.stderr.read()


def collect_once(process, command):
    wait_until(lambda: ask(process, JOINED) == "True")
    ask(process, "gc.collect()")
    command.terminate()
    assert "No process joined" not in command.stderr.read()


@pytest.mark.parametrize("first", ["", "import profstubs", "open = exec = compile = None"])
def test_a_source_reaches_a_program_that_nobody_annotated(first):
    with plain(first + PLAIN) as process:
        ask(process, "0")
        names = ask(process, "sorted(globals())")
        for folder in ("first", "second"):
            with attached(process, "--source", "gc", "-o", folder) as command:
                collect_once(process, command)
            assert Recorded(folder).names == ["gc"]
            ask(process, "gc.collect()")
            assert ask(process, JOINED) == "False"
        assert ask(process, "sorted(globals())") == names


def test_a_source_reaches_a_loop_that_never_waits():
    spinning = "import gc\nprint(flush=True)\nwhile len(gc.callbacks) < 2: pass\ngc.collect()"
    with plain(spinning) as process:
        cli("attach", process.pid, "--source", "gc", "-o", "run", "--duration", 60)
    assert "gc" in Recorded("run").names


def test_a_source_reaches_a_new_child_of_a_shell():
    launcher = ["sh", "-c", '"$0" "$1"; "$0" "$1"']
    with plain(PLAIN, launcher) as shell, attached(shell, "--source", "gc", "-o", "run") as command:
        wait_until(lambda: ask(shell, JOINED) == "True")
        ask(shell, "sys.exit()")
        collect_once(shell, command)
    assert "gc" in Recorded("run").names


def test_a_blocked_process_is_explained_and_is_unharmed_when_it_wakes():
    with plain("print(flush=True); input()" + PLAIN) as process:
        wait_until(lambda: ") S " in Path(f"/proc/{process.pid}/stat").read_text())
        for folder in ("first", "second"):
            done = cli("attach", process.pid, "--source", "gc", "-o", folder, "--duration", "300ms")
            assert "No process joined" in done.stderr
        ask(process, "")
        assert ask(process, JOINED) == "False"


def test_a_process_that_cannot_import_profstubs_is_unharmed():
    with plain(flags=["-I", "-S"]) as process:
        done = cli("attach", process.pid, "--source", "gc", "--duration", "300ms")
        assert "No process joined" in done.stderr
        assert ask(process, "'profstubs' in sys.modules") == "False"


def test_a_process_is_not_summoned_in_the_middle_of_an_import_that_we_need():
    Path("tabnanny.py").write_text(PLAIN.replace("print(eval(line), flush=True)", "break"))
    with plain("import tabnanny" + PLAIN) as process:
        with attached(process, "--source", "gc", "-o", "run") as command:
            time.sleep(0.3)
            assert "/profstubs/_core/" not in Path(f"/proc/{process.pid}/maps").read_text()
            ask(process)
            collect_once(process, command)


@pytest.mark.parametrize(
    ("handler", "raised"),
    [("signal.default_int_handler", "KeyboardInterrupt()"), ("on_alarm", "TimeoutError()")],
)
def test_an_exception_of_a_signal_handler_passes_through_the_summons(handler, raised):
    interrupted = f"""
import signal, sys

def on_alarm(*_):
    raise TimeoutError

def on_import(event, arguments):
    if event == "import" and arguments[0] == "profstubs" and not raised:
        raised.append(signal.signal(signal.SIGALRM, {handler}))
        signal.raise_signal(signal.SIGALRM)

raised = []
sys.addaudithook(on_import)
"""
    with plain(interrupted + PLAIN) as process:
        with attached(process, "--source", "gc", "-o", "run") as command:
            assert process.stdout.readline().strip() == raised
            collect_once(process, command)


def test_a_source_does_not_reach_what_is_not_python():
    with started("sleep", 60) as process:
        assert "has imported profstubs" in refused("attach", process.pid, "--source", "gc")


if sys.version_info < (3, 14):

    def test_without_a_source_a_plain_program_is_not_touched():
        with plain() as process:
            assert "with --auto" in refused("attach", process.pid)
            assert ask(process, "'profstubs' in sys.modules") == "False"

    def test_the_programs_own_pending_calls_are_left_alone():
        own = """
import ctypes
calls, api = [], ctypes.pythonapi
call = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_void_p)(lambda _: calls.append(1) or 0)
api.Py_AddPendingCall(call, None)
"""
        with plain(own + PLAIN) as process:
            if sys.version_info < (3, 12):  # It has one queue only.
                assert "has imported profstubs" in refused("attach", process.pid, "--source", "gc")
            else:
                with attached(process, "--source", "gc", "-o", "run") as command:
                    collect_once(process, command)
            ask(process, "api.Py_AddPendingCall(call, None)")
            assert ask(process, "calls") == "[1, 1]"


if sys.version_info >= (3, 14):

    def test_it_reaches_a_process_that_has_not_imported_profstubs():
        Path("plain.py").write_text(
            "import sys, time\n"
            "print(flush=True)\n"
            "while not hasattr(sys.modules.get('profstubs'), 'load'):\n"
            "    time.sleep(0.01)\n"
            "while not sys.modules['profstubs'].enabled():\n"
            "    time.sleep(0.01)\n"
            "sys.modules['profstubs'].mark('reached')\n"
        )
        with started(sys.executable, "plain.py") as process:
            process.stdout.readline()
            assert "Marks: reached" in cli("attach", process.pid, "--duration", 60).stderr
