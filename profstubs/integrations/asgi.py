from profstubs.sources.interface import Source
from profstubs.sources.registry import register_source


class Requests(Source):
    def start(self) -> None:
        pass

    def stop(self) -> None:
        pass


register_source("asgi", Requests())
