import argparse
import compileall
import contextlib
import platform
import tempfile

import profstubs
from benchmarks import footprint, ranges, scale, under_tools

PARTS = {"ranges": ranges, "tools": under_tools, "footprint": footprint, "scale": scale}

parser = argparse.ArgumentParser(prog="python -m benchmarks")
parser.add_argument("--only", action="append", choices=PARTS, help="run this part; may be repeated")
chosen = parser.parse_args().only or PARTS

compileall.compile_dir(profstubs.__path__[0], quiet=1)  # As an installed copy would be.
print(f"{platform.python_implementation()} {platform.python_version()} on {platform.machine()}")
for name in chosen:
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        PARTS[name].main()
