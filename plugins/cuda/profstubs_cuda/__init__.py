"""The CUDA backend. Importing it registers it, and touches no device."""

import profstubs
from profstubs_cuda.streams import use_stream
from profstubs_cuda.stubs import CudaStubs

__all__ = ["CudaStubs", "use_stream"]

profstubs.register_cuda_methods(CudaStubs())
