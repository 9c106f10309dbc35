"""Putting a page's data, script and styles into one document of bounded size."""

from __future__ import annotations

import base64
import hashlib
import html
import json
import re
from collections.abc import Iterable, Iterator
from functools import cache
from importlib.resources import files
from typing import Any, TypeAlias, TypeVar

from profstubs._core.text import printable
from profstubs.trace.write.layout import count

T = TypeVar("T")
Data: TypeAlias = dict[str, Any]

_BYTES_PER_ROW = 1000
_FILE_BYTES = 5_000_000
_NOTEBOOK_BYTES = 400_000
_SPARE_BYTES = 30_000  # For the markup, and for the few sentences that are not counted.
_LONGEST_LINE = 600
_SCRIPTS = ("dom", "charts", "tree", "table", "flame", "detail", "main")  # Each uses earlier ones.
_to_json = json.JSONEncoder(separators=(",", ":"), allow_nan=False, ensure_ascii=False).encode


def _encoded(data: object) -> str:
    """JSON that cannot end its element, and that does not grow inside an attribute."""
    return _to_json(data).replace("<", r"\u003c").replace("&", r"\u0026").replace("'", r"\u0027")


def _asset(name: str) -> str:
    return files(__package__).joinpath("assets", name).read_text("utf-8")


@cache
def _script_and_styles() -> tuple[str, str]:
    """The modules become one, as a page that is one file cannot import."""
    script = "".join(_asset(f"{name}.js") for name in _SCRIPTS)
    return re.sub(r"^import [^;]*;\n|^export ", "", script, flags=re.M), _asset("page.css")


def bytes_for(is_framed: bool) -> int:
    """The largest size of a page. A framed page is one in a notebook."""
    return _NOTEBOOK_BYTES if is_framed else _FILE_BYTES


def rows_for(is_framed: bool) -> int:
    """How many rows of its tree a page asks for."""
    return bytes_for(is_framed) // _BYTES_PER_ROW


def size_of(data: object) -> int:
    return len(_encoded(data).encode()) + 1


def compact(**data: object) -> Data:
    """Without what is None, false or empty. The script reads a missing value in the same way."""
    return {key: value for key, value in data.items() if value or type(value) in (int, float)}


class Budget:
    """The bytes that a page has left. Each part takes what fits, with what matters most first."""

    def __init__(self, page_bytes: int) -> None:
        assets = sum(len(text.encode()) for text in _script_and_styles())
        self._left = page_bytes - assets - _SPARE_BYTES

    def take(self, items: Iterable[tuple[T, Data]], share: float) -> Iterator[tuple[T, Data]]:
        """The first items whose data fits into that share of what is left."""
        least_left = self._left * (1 - share)
        for item in items:
            if self._left - (size := size_of(item[1])) < least_left:
                return
            self._left -= size
            yield item

    def lines(self, texts: Iterable[str | Data]) -> list[Data]:
        every = [line(text) if isinstance(text, str) else text for text in texts]
        taken = [data for _, data in self.take(enumerate(every), 0.05)]
        if rest := len(every) - len(taken):
            taken.append(line(f"The page has no room for {count(rest, 'more line')} here."))
        return taken


def line(text: str, **more: object) -> Data:
    shown = printable(text.strip(), _LONGEST_LINE)
    return compact(text=shown, isInner=text.startswith("  "), **more)


def _hash(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"


def document(title: str, heading: str, data: Data, is_framed: bool) -> str:
    script, styles = _script_and_styles()
    title, heading = printable(title, 100), printable(heading, _LONGEST_LINE)
    policy = (
        f"default-src 'none'; script-src {_hash(script)}; style-src {_hash(styles)}; "
        "base-uri 'none'; form-action 'none'"
    )
    page = f"""<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{html.escape(title)} · profstubs</title>
<style>{styles}</style>
</head>
<body>
<header>
<p class="maker">Made with profstubs</p>
<h1>{html.escape(title)}</h1>
<p>{html.escape(heading)}</p>
</header>
<noscript>The rest of this page needs JavaScript. Save it, and open it in a browser.</noscript>
<script type="application/json" id="data">{_encoded(data)}</script>
<script type="module">{script}</script>
</body>
</html>
"""
    return _framed(page, _height(data)) if is_framed else page


def _height(data: Data) -> int:
    """In pixels. A sandboxed frame cannot fit itself to its page, so this is an estimate."""
    if data["tree"].get("rows") or data.get("charts"):
        return 720
    lines = len(data.get("findings", ())) + len(data.get("caveats", ()))
    return min(220 + 70 * lines + 240 * ("advice" in data), 720)


def _framed(page: str, height: int) -> str:
    """For a notebook. The frame keeps the page and the notebook from reaching each other."""
    source = page.replace("&", "&amp;").replace("'", "&#39;")
    style = f"width:100%;height:{height}px;border:1px solid #8884;border-radius:6px;resize:vertical"
    return (
        f'<iframe title="profstubs" sandbox="allow-scripts" style="{style}" '
        f"srcdoc='{source}'></iframe>"
    )
