"""Runs one backend for real, as `python -m profstubs.cli.trial NAME FOLDER`.

It adds a line of JSON to FOLDER/notes at each step, so that what it found outlives a crash.
"""

from __future__ import annotations

import itertools
import json
import math
import sys
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import profstubs as ps
from profstubs._core.text import describe_error
from profstubs.backend import discovery, registry

WORK_SECONDS = 0.05
TOLERANCE = 0.1
_MOST_LAUNCHES = 4096
_ATTEMPTS = 5  # The host's time is too long whenever the system runs something else.
_PAUSE = "a pause"


class CheckFailedError(Exception):
    """The backend has failed the check, for the reason in the message."""


class Trial:
    def __init__(self, name: str, folder: Path) -> None:
        self._name, self._folder = name, folder
        self._recordings = (folder / f"recording-{number}" for number in itertools.count())
        self._timings: list[dict[str, Any]] = []
        self._counters: dict[str, float] = {}

    def note(self, **findings: object) -> None:
        with open(self._folder / "notes", "a") as notes:
            print(json.dumps(findings), file=notes)

    def run(self) -> tuple[str, str | None]:
        """Returns the result, and the reason for it."""
        self.note(step="loading its plugin")
        status = self._load()
        versions = {status.distribution: status.version} if status.distribution else {}
        self.note(versions=versions)
        if status.state != "enabled":
            return "failed" if status.state == "broken" else "skipped", status.reason
        stubs = self._backend.stubs
        self.note(step="asking for its versions")
        self.note(versions=versions | {str(k): str(v) for k, v in stubs.versions().items()})

        self.note(step="sending it a range")
        with ps.include(self._name), ps.debug_info(check=1), ps.annotate("check", field=1):
            ps.mark("check")
            ps.counter("check", 1)
            ps.range_end(ps.range_start("check"))
        self._raise_if_set_aside()
        if untimed := stubs.untimed_reason():
            return "passed", f"It took a range, and cannot time one. {untimed}"

        self.note(step="starting its devices")
        for launch in stubs.check_work():
            self._check_device(launch, "work")
            self.note(step="starting its devices")
        if not self._timings:
            self._check_device(partial(time.sleep, WORK_SECONDS), _PAUSE)
        return "passed", None if self._timings else "It took a range, and has no device running."

    def _load(self) -> ps.BackendStatus:
        if registry.lookup(self._name).waiting_for:
            discovery.load(registry.plugins()[self._name], "profstubs_prepare_check")
        self._backend = registry.lookup(self._name)
        return ps.BackendStatus(self._backend)

    def _raise_if_set_aside(self) -> None:
        if self._backend.failure:
            raise CheckFailedError(f"It raised {self._backend.failure}")

    def _check_device(self, launch: Callable[[], object], work: str) -> None:
        stubs = self._backend.stubs
        self.note(step="listing its devices")
        self.note(devices=list(map(str, stubs.list_devices())), step=f"timing {work}")
        try:
            stubs.release_event(stubs.record())
        except ps.EventUnavailableError:
            if work == _PAUSE:  # The backend has no work to offer, and no device is running.
                return
            raise
        stubs.on_each_device(lambda _: None)
        launches = self._count_launches(launch)
        for _ in range(_ATTEMPTS):
            timing, problem = self._time(launch, launches)
            if problem is None:
                break
        self._timings.append({"work": work, **timing})
        self.note(timings=self._timings, step="reading its counters")
        if problem:
            raise CheckFailedError(f"On {timing['device']}, {problem}.")
        gauges = {str(name): float(value) for name, value in stubs.read_counters().items()}
        self._counters |= {name: value for name, value in gauges.items() if math.isfinite(value)}
        self.note(counters=self._counters)

    def _count_launches(self, launch: Callable[[], object]) -> int:
        """How many launches keep the device busy for `WORK_SECONDS`, after one to warm it up."""
        launch()
        self._backend.stubs.synchronize()
        launches = 1
        while launches < _MOST_LAUNCHES:
            start = time.perf_counter()
            for _ in range(launches):
                launch()
            self._backend.stubs.synchronize()
            if time.perf_counter() - start >= WORK_SECONDS:
                break
            launches *= 2
        return launches

    def _time(
        self, launch: Callable[[], object], launches: int
    ) -> tuple[dict[str, Any], str | None]:
        """Record one range around the work. Returns its times, and what is wrong with them."""
        path = next(self._recordings)
        with ps.profile(path, backends=[self._name]):
            with ps.annotate("warm-up"):
                pass
            self._backend.stubs.synchronize()
            # After this wait, the end of the next range reads the device's events.
            time.sleep(self._backend.stubs.read_interval_seconds)
            start = time.perf_counter()
            with ps.annotate("work"):
                for _ in range(launches):
                    launch()
                launched = time.perf_counter()
            ended = time.perf_counter()
            self._backend.stubs.synchronize_queue()
            host_us = (time.perf_counter() - start) * 1e6
        self._raise_if_set_aside()
        [timed] = [each for each in ps.load(path).ranges() if each.name == "work"]
        if timed.device_us is None:
            raise CheckFailedError("A range around the work got no device time.")
        problems = []
        if abs(timed.device_us - host_us) > TOLERANCE * host_us:
            ratio = timed.device_us / host_us
            problems.append(f"the device's time is {ratio:.3g} times the host's")
        if (ended - launched) * 1e6 > host_us / 2:
            problems.append("the end of a range waited for the device")
        timing = {"device": timed.device, "device_us": timed.device_us, "host_us": host_us}
        return timing, ", and ".join(problems) or None


def main(name: str, folder: str) -> None:
    trial = Trial(name, Path(folder))
    with warnings.catch_warnings(record=True) as caught:
        try:
            result, reason = trial.run()
        except CheckFailedError as error:
            result, reason = "failed", str(error)
        except Exception as error:
            result, reason = "failed", f"It raised {describe_error(error)}"
    said = [str(each.message).removeprefix("profstubs: ") for each in caught]
    trial.note(result=result, reason=reason, warnings=said, step="exiting")


if __name__ == "__main__":
    main(*sys.argv[1:])
