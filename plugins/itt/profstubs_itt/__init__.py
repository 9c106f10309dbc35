"""The ITT backend, for Intel VTune. Importing it registers it."""

import profstubs
from profstubs_itt.stubs import IttStubs, pause, resume

__all__ = ["IttStubs", "pause", "resume"]

profstubs.register_itt_methods(IttStubs())
