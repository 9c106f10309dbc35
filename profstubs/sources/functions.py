from profstubs.sources.interface import Source
from profstubs.sources.registry import register_source


class Functions(Source):
    def start(self) -> None:
        pass

    def stop(self) -> None:
        pass


def replace_functions(functions: object) -> None:
    pass


register_source("functions", Functions())
