"""Index and compress the standard library's source files, in stages.

    profstubs run examples/index_stdlib.py
    nsys profile python examples/index_stdlib.py

It also times its stages with a clock of its own, to hold against the report.
"""

import argparse
import ast
import hashlib
import sysconfig
import time
import zlib
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import profstubs as ps

archive = ps.Domain("archive")


@ps.annotate("read", color="blue")
def read_sources(limit):
    paths = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))[:limit]
    return {path.name: path.read_bytes() for path in paths}


@ps.annotate("index", color="green")
def index(sources):
    defined_in = defaultdict(list)
    for name, source in sources.items():
        with ps.debug_info(file=name):
            with ps.annotate("parse", size=len(source)):
                tree = ast.parse(source)
            with ps.annotate("collect"):
                for node in ast.walk(tree):
                    if isinstance(node, (ast.FunctionDef, ast.ClassDef)):
                        defined_in[node.name].append(name)
        ps.counter("names", len(defined_in))
    return defined_in


def pack(name, source):
    with ps.debug_info(file=name):
        with archive.annotate("deflate", color="#e69f00", size=len(source)):
            packed = zlib.compress(source, 9)
        with archive.annotate("checksum"):
            return packed, hashlib.sha256(packed).hexdigest()


@ps.annotate("compress", color="orange")
def compress(sources):
    with ThreadPoolExecutor(2) as pool:
        return list(pool.map(pack, sources, sources.values()))


def clocked(stage, function, argument):
    start = time.time()
    result = function(argument)
    print(f"{stage}: {(time.time() - start) * 1000:.2f} ms by time.time()")
    ps.mark("stage done", stage=stage)
    return result


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--files", type=int, help="stop after this many files")
    sources = clocked("read", read_sources, parser.parse_args().files)
    names = clocked("index", index, sources)
    packed = clocked("compress", compress, sources)
    before, after = sum(map(len, sources.values())), sum(len(data) for data, _ in packed)
    print(f"{len(sources)} files, {len(names)} names, {before:,} bytes packed into {after:,}")


if __name__ == "__main__":
    main()
