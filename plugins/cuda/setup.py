from importlib.metadata import files
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup


def folder_of(distribution, header):
    return next(str(file.locate().parent) for file in files(distribution) if file.name == header)


extensions = [
    Extension(
        ".".join(source.with_suffix("").parts),
        [source.as_posix()],
        include_dirs=[folder_of("nvidia-nvtx", "nvToolsExt.h")],
    )
    for source in sorted(Path("profstubs_cuda").glob("*.pyx"))
]
setup(ext_modules=cythonize(extensions, build_dir="build"))
