import sys
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_py import build_py

FLAGS = [
    "-O3",
    "-fno-plt",  # A range makes some thirty calls into Python's library. This saves each a jump.
    # Cython's error handling makes small functions look too large to inline.
    "--param=max-inline-insns-single=1000",
    "--param=inline-unit-growth=200",
    "--param=large-function-growth=400",
]


class BuildWithPth(build_py):
    """Puts profstubs.pth at the top of the wheel, from where it goes into site-packages."""

    def run(self):
        super().run()
        wheel = self.get_finalized_command("install").install_lib
        self.copy_file("profstubs.pth", wheel if self.editable_mode else self.build_lib)


extensions = [
    Extension(
        ".".join(source.with_suffix("").parts),
        [source.as_posix()],
        depends=[header.as_posix() for header in sorted(source.parent.glob("*.h"))],
        include_dirs=[source.parent.as_posix()],
        extra_compile_args=FLAGS if sys.platform == "linux" else [],
    )
    for source in sorted(Path("profstubs").rglob("*.pyx"))
]
setup(
    ext_modules=cythonize(extensions, build_dir="build"),
    options={"build_ext": {"parallel": True}},
    cmdclass={"build_py": BuildWithPth},
)
