"""Record a running process and the Python processes below it, and print the report."""

from __future__ import annotations

import argparse
import os
import signal
import time
from contextlib import suppress

from profstubs._core import logformat as fmt
from profstubs.cli import recording
from profstubs.cli.printing import say
from profstubs.errors import RecordingError
from profstubs.recorder import files, folder
from profstubs.recorder.control import Recording

_VISIT_EVERY_SECONDS = 0.1


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("pid", type=int, metavar="PID", help="the process's id")
    recording.configure(parser)


def main(options: argparse.Namespace) -> int:
    from profstubs.recorder.attaching import Attachment

    settings = recording.settings(options)
    attachment = Attachment(options.pid, say, settings.has_sources)
    shared = folder.begin(options.output, settings, options.overwrite, leashed=True)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    try:
        with suppress(KeyboardInterrupt):
            attachment.visit(shared)
            shared.keep_time(shared.stop)
            pids = ", ".join(map(str, attachment.pids))
            say(f"Recording {pids}. Press Ctrl-C to stop and see the report.")
            while not shared.stopped and attachment.visit(shared):
                time.sleep(_VISIT_EVERY_SECONDS)
    except RecordingError:
        shared.stop()
        _remove_if_empty(shared)
        raise
    finally:
        attachment.close()
    shared.stop()
    attachment.explain_if_nobody_joined(shared)
    recording.report_on(shared, options.output)
    return 0


def _remove_if_empty(shared: Recording) -> None:
    with suppress(OSError):
        if not files.names_in(shared.folder, fmt.SEGMENT_SUFFIX):
            os.remove(shared.path)
            os.rmdir(shared.folder)
