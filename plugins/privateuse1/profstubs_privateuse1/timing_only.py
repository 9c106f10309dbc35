"""The base of a backend that only times ranges on a device, and has no tool to show them in."""

from profstubs import ProfilerStubs, Span


class TimingOnlyStubs(ProfilerStubs):
    interface_version = 1

    def mark(self, name: str) -> None:
        pass

    def range_push(self, name: str) -> None:
        pass

    def range_pop(self) -> None:
        pass

    def begin_range(self, span: Span) -> None:
        pass
