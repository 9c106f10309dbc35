"""`doctor --check`: each backend's trial runs in a process of its own, which may crash or hang."""

from __future__ import annotations

import json
import os
import platform
import signal
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from profstubs import __version__
from profstubs.backend import registry
from profstubs.cli.printing import print_entry

_MOST_OUTPUT = 600


def _run_trial(name: str, folder: Path, timeout_seconds: float) -> str | None:
    """Returns what went wrong with the process, if anything."""
    # The variables would exclude the trial's ranges, or send them to another recording.
    environment = {key: value for key, value in os.environ.items() if "PROFSTUBS_" not in key}
    environment["PYTHONPATH"] = os.pathsep.join(map(os.path.abspath, sys.path))
    command = [sys.executable, "-P", "-m", "profstubs.cli.trial", name, str(folder)]
    with open(folder / "output", "wb") as output:
        trial = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, env=environment
        )
    try:
        status = trial.wait(timeout_seconds)
    except subprocess.TimeoutExpired:
        return f"It did not finish in {timeout_seconds:g} s"
    finally:
        trial.kill()  # With no wait, as a process that is stuck in a driver may never end.
    if status < 0:
        return f"It crashed ({signal.strsignal(-status)})"
    return f"It exited with status {status}" if status else None


def _check(name: str, timeout_seconds: float, is_required: bool) -> dict[str, Any]:
    found: dict[str, Any] = {"name": name, "result": "failed", "reason": None}
    found |= {"versions": {}, "devices": [], "timings": [], "counters": {}, "warnings": []}
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        notes = Path(folder, "notes")
        notes.touch()
        trouble = _run_trial(name, Path(folder), timeout_seconds)
        for line in notes.read_text().split("\n")[:-1]:  # A last line with no end was cut short.
            found |= json.loads(line)
        output = Path(folder, "output").read_text(errors="replace").strip()[-_MOST_OUTPUT:]
    step = found.pop("step", "starting")
    if trouble or step != "exiting":
        reason = f"{trouble or 'It exited'} while {step}." + f" It printed: {output}" * bool(output)
        found |= {"result": "failed", "reason": " ".join(filter(None, [found["reason"], reason]))}
    elif is_required and found["result"] == "skipped":
        found["result"] = "failed"
    return found


def _listed(values: dict[str, Any]) -> str:
    return ", ".join(f"{name} {value}" for name, value in values.items())


def _show(found: dict[str, Any]) -> None:
    lines = [found["reason"]] if found["reason"] else []
    lines += [f"versions: {_listed(found['versions'])}"] * bool(found["versions"])
    lines += [f"device: {device}" for device in found["devices"]]
    lines += [
        f"timed: {each['work']} on {each['device']}: {each['device_us'] / 1000:.2f} ms by the "
        f"device, {each['host_us'] / 1000:.2f} ms by the host"
        for each in found["timings"]
    ]
    lines += [f"counter: {name}: {value:g}" for name, value in found["counters"].items()]
    lines += [f"warning: {warning}" for warning in found["warnings"]]
    print_entry(f"{found['name']}: {found['result']}", lines)


def main(names: list[str], timeout_seconds: float, as_json: bool) -> int:
    """A backend that is not enabled fails if it is among `names`, and is otherwise skipped."""
    names = [name.strip().lower() for name in names]
    for name in names:
        registry.check_name(name)
    versions = {
        "profstubs": __version__,
        "Python": platform.python_version() + getattr(sys, "abiflags", ""),
        "system": platform.platform(),
    }
    if not as_json:
        print(_listed(versions), flush=True)
    findings = []
    for name in names or registry.names():
        findings.append(_check(name, timeout_seconds, is_required=bool(names)))
        if not as_json:
            _show(findings[-1])
    passed = all(found["result"] != "failed" for found in findings)
    if as_json:
        print(json.dumps({"passed": passed, "versions": versions, "backends": findings}, indent=2))
    return 0 if passed else 1
