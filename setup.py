import sys

from Cython.Build import cythonize
from setuptools import Extension, setup

core = Extension(
    "profstubs._core.hot",
    ["profstubs/_core/hot.pyx"],
    depends=["profstubs/_core/cpython.h", "profstubs/_core/platform.h"],
    include_dirs=["profstubs/_core"],
    # A range makes some thirty calls into Python's library. This saves each a jump.
    extra_compile_args=["-fno-plt"] if sys.platform == "linux" else [],
)
setup(ext_modules=cythonize([core], build_dir="build"))
