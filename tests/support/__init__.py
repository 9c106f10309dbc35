"""What the tests share."""

import contextlib
import os
import socket
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import pytest

import profstubs as ps

ROOT = Path(__file__).parents[2]
MS = 1_000_000

# AddressSanitizer keeps freed memory, so a process's size says nothing under it.
measures_memory = pytest.mark.skipif("ASAN_OPTIONS" in os.environ, reason="under AddressSanitizer")

# Source for a program. Unlike `ru_maxrss`, this does not start from the size of its parent.
RSS = """
def rss_mb():
    with open("/proc/self/statm") as file:
        return int(file.read().split()[1]) * __import__("mmap").PAGESIZE / 2**20
"""

# Source for a program, with a function that is too slow to be retired.
WORKS = "import time\ndef work():\n    time.sleep(0.002)\n"


def run(*command, env=None, status=0, **options):
    done = subprocess.run(
        [str(word) for word in command],
        env={**os.environ, **{name: str(value) for name, value in (env or {}).items()}},
        capture_output=True,
        text=True,
        timeout=240,
        **options,
    )
    assert status is None or done.returncode == status, done.stdout + done.stderr
    return done


def script(source, name="program.py"):
    path = Path(name).absolute()
    path.write_text("import profstubs as ps\n" + textwrap.dedent(source))
    return path


def unaware(source, name="program.py"):
    """A program that never imports profstubs."""
    Path(name).write_text(source)
    return name


def python(source, *arguments, **options):
    """Run a program, with `ps` imported, in a new interpreter."""
    return run(sys.executable, script(source), *arguments, **options)


def cli(*arguments, **options):
    return run(sys.executable, "-m", "profstubs", *arguments, **options)


@contextlib.contextmanager
def started(*command, **options):
    """A process that is killed at the end of the block, if it still runs."""
    options = {"stdin": -1, "stdout": -1, "stderr": -1, "text": True, **options}
    with subprocess.Popen([str(word) for word in command], **options) as process:
        try:
            yield process
        finally:
            process.kill()


def folder_bytes(folder):
    total = 0
    for file in Path(folder).iterdir():
        with contextlib.suppress(FileNotFoundError):
            total += file.stat().st_size
    return total


def refused(*arguments):
    """The one line with which the command refuses its arguments."""
    done = cli(*arguments, status=None)
    assert done.returncode in (1, 2), done.stderr
    assert done.stderr.count("\n") == 1 and not done.stdout, done.stderr
    return done.stderr


class Recorded:
    """A recording's ranges, with lookups that fail on anything but one match."""

    def __init__(self, path):
        self.trace = ps.load(path)
        assert self.trace.problems == []
        self.ranges = list(self.trace.ranges())
        self._by_id = {r.id: r for r in self.ranges}
        assert len(self._by_id) == len(self.ranges)

    @property
    def names(self):
        return [r.name for r in self.ranges]

    def all(self, name):
        return [r for r in self.ranges if r.name == name]

    def __getitem__(self, name):
        [only] = self.all(name)
        return only

    def parent(self, r):
        r = self[r] if isinstance(r, str) else r
        return None if r.parent_id is None else self._by_id[r.parent_id]


@contextlib.contextmanager
def recording(path="run", **options):
    """Yields an object that is filled in when the block ends."""
    result = Recorded.__new__(Recorded)
    with ps.profile(path, **options):
        yield result
    result.__init__(path)


def block(name="block"):
    with ps.annotate(name):
        pass


class Stopwatch:
    """An independent clock. A time that lies between two of its readings cannot be wrong."""

    def __enter__(self):
        self._start = time.perf_counter_ns()
        return self

    def __exit__(self, *_):
        self.ns = time.perf_counter_ns() - self._start


class StackStubs(ps.HostStubs):
    """A backend with only the required methods."""

    def __init__(self):
        self.calls = []

    def enabled(self):
        return True

    def mark(self, name):
        self.calls.append(f"mark {name}")

    def range_push(self, name):
        self.calls.append(f"push {name}")

    def range_pop(self):
        self.calls.append("pop")


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.01)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def install(source, target):
    """Really install a distribution, into a folder for PYTHONPATH."""
    options = ["--quiet", "--no-deps", "--no-build-isolation", "--no-index", "--target", target]
    run(sys.executable, "-m", "pip", "install", *options, source)


@contextlib.contextmanager
def small_disk(size):
    folder = Path("disk").absolute()
    folder.mkdir()
    mounted = run("mount", "-t", "tmpfs", "-o", f"size={size}", "tmpfs", folder, status=None)
    if mounted.returncode:
        pytest.skip(f"cannot mount a small file system: {mounted.stderr.strip()}")
    try:
        yield folder
    finally:
        run("umount", "--lazy", folder)
