"""Runs the examples of a Markdown page, in order, in the current folder.

A block with `file=PATH` after its language is saved there. Any other `python` block is a whole
program, and a `text` block after it is its exact output. In a `console` block the lines that begin
with `$` are run, and must print every word that is shown; times vary, and are not compared.
"""

import re
import sys
from pathlib import Path

from support import run

_BLOCK = re.compile(r"^```(\w*)(?: file=(\S+))?\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def _words(text):
    return set(re.findall(r"[A-Za-z]{3,}", text))


def run_examples(page, env):
    """Returns how many programs and commands ran."""
    count, printed = 0, None
    for language, file, body in _BLOCK.findall(page.read_text()):
        if file:
            Path(file).parent.mkdir(exist_ok=True)
            Path(file).write_text(body)
        elif language == "python":
            Path("example.py").write_text(body)
            done = run(sys.executable, "example.py", env=env)
            assert "profstubs:" not in done.stderr
            count, printed = count + 1, done.stdout
        elif language == "text":
            assert printed == body
        elif language == "console":
            for command, shown in re.findall(r"^\$ (.*)\n((?:[^$].*\n|\n)*?)(?=\$|\Z)", body, re.M):
                done = run("sh", "-c", command, env=env)
                assert _words(shown) <= _words(done.stdout + done.stderr), done
                count += 1
    return count
