from Cython.Build import cythonize
from setuptools import Extension, setup

core = Extension(
    "profstubs._core.hot", ["profstubs/_core/hot.pyx"], include_dirs=["profstubs/_core"]
)
setup(ext_modules=cythonize([core], build_dir="build"))
