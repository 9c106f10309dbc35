"""Help for testing a backend, and for testing a program's annotations."""

from profstubs.testing.capturing import Captured, CapturingStubs, capturing, listening
from profstubs.testing.conformance import Conformance

__all__ = ["Captured", "CapturingStubs", "Conformance", "capturing", "listening"]
