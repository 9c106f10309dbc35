"""What each command imports, which is most of its time on a small recording."""

import re
import sys

import pytest

from support import ROOT, run, script

SAMPLE = ROOT / "tests/data/format-2"
RECORDER = ["profstubs.recorder.control", "subprocess"]
READER = ["profstubs.trace"]
# Only some commands need these: plugins, exports, attaching, a diff and the page.
OCCASIONAL = ["pluggy", "importlib.metadata", "isal", "pyarrow", "profstubs.recorder.attaching"]
OCCASIONAL += ["profstubs.trace.analyse.changes", "profstubs.trace.analyse.survey"]


def imported(*arguments):
    done = run(sys.executable, "-X", "importtime", "-m", "profstubs", *arguments)
    return re.findall(r"^import time:.*\| +(\S+)$", done.stderr, re.MULTILINE)


@pytest.mark.parametrize(
    ("arguments", "unwanted"),
    [
        (["--version"], [*RECORDER, *READER, "rich"]),
        (["--help"], [*READER, "rich"]),
        (["snapshot", SAMPLE], [*READER, "rich"]),
        (["report", SAMPLE, "--json"], [*RECORDER, "rich"]),
        (["report", SAMPLE], RECORDER),
    ],
)
def test_a_command_imports_only_what_it_needs(arguments, unwanted):
    names = imported(*arguments)
    assert "profstubs.cli" in names
    assert not {*unwanted, *OCCASIONAL}.intersection(names)


def test_run_reports_without_starting_python_again(monkeypatch):
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    names = imported("run", script("ps.mark('x')"))
    assert names.count("profstubs.cli") == 1 and "rich.text" in names
    assert not set(OCCASIONAL).intersection(names)
