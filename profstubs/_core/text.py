"""Users' text, made fit for a log, a C library or a terminal."""

from __future__ import annotations

from profstubs.errors import raise_if_signalled

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator
    from typing import TypeAlias

Value: TypeAlias = bool | int | float | str | None

MAX_TEXT = 4096


def clip(text: str) -> str:
    """Cut text to `MAX_TEXT` characters, the last of which say so."""
    if len(text) <= MAX_TEXT:
        return text
    notice = cut_notice(len(text), "characters", text.encode("utf-8", "surrogatepass"))
    return text[: MAX_TEXT - len(notice)] + notice


def cut_notice(length: int, unit: str, whole: bytes | bytearray) -> str:
    """What ends a value that was cut. Its checksum keeps apart values that begin alike."""
    import zlib

    return f"… #{zlib.crc32(whole):08x} [cut from {length} {unit}]"


def c_text(text: str) -> str:
    """Text that a C library can take whole: bounded, valid UTF-8, and free of NUL."""
    return clip(text).encode("utf-8", "backslashreplace").decode().replace("\0", "\\x00")


def printable(text: str, longest: int) -> str:
    """Text that a terminal shows and does not obey."""
    if len(text) > longest:
        text = f"{text[:longest]}… [cut]"
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def wrap(line: str, width: int) -> Iterator[str]:
    """Break a line into parts of at most `width` cells, and indent all but the first.

    Rich's own wrapping has no hanging indent, and `textwrap` takes a wide character for one cell.
    """
    from rich.cells import cell_len, chop_cells

    while cell_len(line) > width:
        part = chop_cells(line, width)[0]
        if part.rfind(" ") > width // 2:
            part = part[: part.rfind(" ")]
        yield part
        line = "    " + line[len(part) :].lstrip()
    yield line


def did_you_mean(typed: str, known: Iterable[str]) -> str:
    """A question that names the nearest matches, or nothing."""
    import difflib
    import heapq

    wanted = typed.strip().casefold()[:200]
    # A full comparison of very many names would take long, so only the likeliest get one.
    letters = set(wanted)
    likely = heapq.nsmallest(1000, known, lambda name: len(letters ^ set(name[:200].casefold())))
    spellings = {name.casefold(): name for name in likely}
    near = difflib.get_close_matches(wanted, spellings, n=3)
    near = near or [name for name in spellings if wanted and wanted in name][:3]
    return f"did you mean {' or '.join(spellings[name][:100] for name in near)}?" * bool(near)


def function_key(name: str, definition: str) -> int:
    """The number by which a log says that a function was retired."""
    import zlib

    data = f"{name}\n{definition}".encode("utf-8", "surrogatepass")
    return zlib.crc32(data) << 31 ^ zlib.adler32(data)


def describe_error(error: BaseException) -> str:
    """`Type: message`."""
    try:
        message = str(error)
    except Exception as other:
        raise_if_signalled(other)
        message = ""
    return clip(f"{type(error).__name__}: {message}" if message else type(error).__name__)
