"""Builds the ITT extension, on Linux only."""

import sys

from Cython.Build import cythonize
from setuptools import Extension, setup

tasks = Extension("profstubs_itt.tasks", ["profstubs_itt/tasks.pyx"])
setup(ext_modules=cythonize([tasks], build_dir="build") if sys.platform == "linux" else [])
