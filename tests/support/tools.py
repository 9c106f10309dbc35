"""The outside tools that judge the backends. Without one, a test skips."""

import functools
import importlib.util
import os
import shutil
import sqlite3
import sys
from pathlib import Path

import pytest

from support import ROOT, run

NATIVE = ROOT / "tests/native"
TOOLS = ROOT / ".tools"
BUILT = ROOT / "build/native" / os.getenv("PYTEST_XDIST_WORKER", "")  # Each builds its own.
SHARED_LIBRARY = ["cc", "-shared", "-fPIC", "-O2", "-Wl,-Bsymbolic"]


def _needed(path, what):
    if not path:
        pytest.skip(f"{what} is not installed: run `make tools`")
    BUILT.mkdir(parents=True, exist_ok=True)
    return path


def nsys_command(output):
    bundled = next(TOOLS.glob("nsight/*/host/target-linux-*/nsys"), None)
    nsys = _needed(bundled or shutil.which("nsys"), "Nsight Systems")
    options = ["-t", "nvtx", "-s", "none", "--cpuctxsw=none", "-f", "true", "-o", output]
    return [nsys, "profile", *options]


def under_nsys(*arguments, nsys_options=(), **options):
    """Run Python under Nsight Systems, and return the database that it exports."""
    nsys, *_ = command = [*nsys_command("out"), *nsys_options]
    if sanitizer := os.getenv("LD_PRELOAD"):  # It is for Python, and nsys does not work with it.
        command = ["env", "-u", "LD_PRELOAD", *command, f"--env-var=LD_PRELOAD={sanitizer}"]
    run(*command, sys.executable, *arguments, **options)
    export = [
        nsys,
        "export",
        "-t",
        "sqlite",
        "--include-json",
        "true",
        "-f",
        "true",
        "out.nsys-rep",
    ]
    run(*export, env={"LD_PRELOAD": ""})
    database = sqlite3.connect("out.sqlite")
    database.row_factory = sqlite3.Row
    return database


def _itt_sources():
    return _needed(next(TOOLS.glob("pyitt-*/ittapi"), None), "Intel's reference collector")


def reference_collector():
    return _itt_sources() / "src/ittnotify_refcol/libittnotify_refcol.so"


@functools.cache
def timing_collector():
    sources, library = _itt_sources(), BUILT / "libcollector.so"
    intel = sources / "src/ittnotify_refcol/itt_refcol_impl.o"
    ours_win = "-Wl,--allow-multiple-definition"
    run(
        *SHARED_LIBRARY,
        ours_win,
        "-I",
        sources / "include",
        NATIVE / "collector.c",
        intel,
        "-o",
        library,
    )
    return library


def attached(collector, **more):
    """The environment in which that ITT collector is loaded, and logs to the current folder."""
    return {"INTEL_LIBITTNOTIFY64": collector, "INTEL_LIBITTNOTIFY_LOG_DIR": Path.cwd(), **more}


@functools.cache
def stand_in_driver():
    """The environment in which the real bindings load our libcuda and libnvidia-ml."""
    wheels = importlib.util.find_spec("nvidia")
    for library, header in (("libcuda", "cuda.h"), ("libnvidia-ml", "nvml.h")):
        folders = map(Path, wheels.submodule_search_locations if wheels else [])
        found = next(
            (path for folder in folders for path in folder.glob(f"*/include/{header}")), None
        )
        include, name = _needed(found, f"NVIDIA's {header}").parent, f"{library}.so.1"
        run(
            *SHARED_LIBRARY,
            f"-Wl,-soname,{name}",
            "-I",
            include,
            NATIVE / f"{library}.c",
            "-o",
            BUILT / name,
        )
    return {
        "LD_LIBRARY_PATH": os.pathsep.join(filter(None, [str(BUILT), os.getenv("LD_LIBRARY_PATH")]))
    }


def inner_suite(name):
    """Arguments that run a suite which needs its environment from the start of its process."""
    return ["-m", "pytest", "-q", "-p", "no:cacheprovider", ROOT / "tests/plugins/inner" / name]
