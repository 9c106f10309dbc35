import sys
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup

extensions = [
    Extension(
        ".".join(source.with_suffix("").parts),
        [source.as_posix()],
        depends=[header.as_posix() for header in sorted(source.parent.glob("*.h"))],
        include_dirs=[source.parent.as_posix()],
        # A range makes some thirty calls into Python's library. This saves each a jump.
        extra_compile_args=["-fno-plt"] if sys.platform == "linux" else [],
    )
    for source in sorted(Path("profstubs").rglob("*.pyx"))
]
setup(ext_modules=cythonize(extensions, build_dir="build"))
