import argparse
import compileall
import contextlib
import platform
import sys
import tempfile
from importlib import import_module

import profstubs
from benchmarks import forms

# Each is imported only if it runs: the forms need none of the others' packages.
PARTS = {
    "forms": "forms",
    "peers": "peers",
    "tools": "under_tools",
    "devices": "devices",
    "footprint": "footprint",
    "commands": "commands",
    "scale": "scale",
    "auto": "auto",
    "diff": "diff",
    "threads": "threads",
}

parser = argparse.ArgumentParser(prog="python -m benchmarks")
parser.add_argument("--only", action="append", choices=PARTS, help="run this part; may be repeated")
parser.add_argument(
    "--row", action="append", metavar="TEXT", help="run the forms with this in their names"
)
options = parser.parse_args()
for text in options.row or ():
    if not forms.matching([text]):
        parser.error(f"no form has {text!r} in its name: {'; '.join(forms.FORMS)}")

compileall.compile_dir(profstubs.__path__[0], quiet=1)  # As an installed copy would be.
version = platform.python_version() + sys.abiflags
print(f"{platform.python_implementation()} {version} on {platform.machine()}")
usual = [part for part in PARTS if part != "threads" or "t" in sys.abiflags]
for name in options.only or (["forms"] if options.row else usual):
    part = import_module(f"benchmarks.{PARTS[name]}")
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        if part is forms and options.row:
            forms.main(forms.matching(options.row))
        else:
            part.main()
