"""The torch.profiler backend, and ranges for a model's modules.

The import registers the backend.
"""

import profstubs
from profstubs_torch.modules import AnnotatedModules, annotate_modules
from profstubs_torch.stubs import TorchStubs

__all__ = ["AnnotatedModules", "TorchStubs", "annotate_modules"]

profstubs.register_methods("torch", TorchStubs())
