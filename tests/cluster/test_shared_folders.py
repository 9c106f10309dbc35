"""Several hosts on one folder. Each has its own name and FUSE mount, and so its own pages."""

import contextlib
import os
import shutil
import sys
from pathlib import Path

import pytest

import profstubs as ps
from support import Recorded, folder_bytes, refused, run, script, started, wait_until


@contextlib.contextmanager
def mounted(name, *options):
    if not shutil.which("bindfs"):
        pytest.skip("bindfs is not installed: run `make tools`")
    Path("server").mkdir(exist_ok=True), Path(name).mkdir()
    fresh = "attr_timeout=0,entry_timeout=0"  # As NFS checks a file when it is opened.
    if run("bindfs", *options, "-o", fresh, "server", name, status=None).returncode:
        pytest.skip("cannot mount with FUSE")
    try:
        yield Path(name).absolute()
    finally:
        run("umount", "--lazy", name)


WORKER = """
import sys
for line in sys.stdin:
    with ps.annotate(line.strip()):
        pass
    print(ps.enabled(), flush=True)
"""


def test_a_process_on_another_host_follows_the_window_and_the_stop():
    def ask(name):
        print(name, file=worker.stdin, flush=True)
        return worker.stdout.readline().strip()

    with mounted("here") as here, mounted("there") as there:
        with ps.profile(here / "run", window=("step", 1, 2)) as profile:
            seen_there = os.environ["PROFSTUBS_RECORDING"].replace(str(here), str(there))
            elsewhere = ["unshare", "--uts", "sh", "-c", 'hostname there; exec "$0" "$1"']
            env = {**os.environ, "PROFSTUBS_RECORDING": seen_there}
            with started(*elsewhere, sys.executable, script(WORKER), env=env) as worker:
                assert ask("before") == "False"
                with ps.annotate("step"):
                    wait_until(lambda: ask("waiting") == "True")
                    ask("during")
                profile.stop()
                wait_until(lambda: ask("waiting") == "False")
                ask("after")
                assert not worker.communicate()[1]
    recorded = Recorded("server/run")
    assert [name for name in recorded.names if name != "waiting"] == ["step", "during"]
    assert "there" in recorded.trace.by("host") and folder_bytes("server/run") < 10**6


def test_a_folder_that_cannot_be_mapped_is_refused_with_the_remedy():
    with mounted("direct", "-o", "direct_io") as folder:
        error = refused("run", "-o", folder / "run", script(""))
        assert "cannot map files into memory" in error and "local disk" in error
    assert os.listdir("server") == []
