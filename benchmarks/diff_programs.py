"""Programs in which one range can be slowed. Usage: python diff_programs.py NAME [RANGE]"""

import glob
import os
import sys
import time

import profstubs as ps

SLOWDOWN = 0.25
SLOWED = sys.argv[2:] if __name__ == "__main__" else []


def step(name, function, *arguments):
    with ps.annotate(name):
        start = time.perf_counter()
        result = function(*arguments)
        if name in SLOWED:
            end = time.perf_counter() + SLOWDOWN * (time.perf_counter() - start)
            while time.perf_counter() < end:
                pass
        return result


def _sources(count, longest):
    for path in sorted(glob.glob(os.path.join(os.path.dirname(os.__file__), "*.py")))[:count]:
        with open(path, encoding="utf-8") as file:
            if len(text := file.read()) < longest:
                yield text


def compiler():
    import ast
    import io
    import tokenize
    import zlib

    for text in _sources(80, 24_000):
        with ps.annotate("file"):
            step("tokenize", list, tokenize.generate_tokens(io.StringIO(text).readline))
            tree = step("parse", ast.parse, text)
            step("walk", list, ast.walk(tree))
            step("compile", compile, tree, "", "exec")
            step("unparse", ast.unparse, tree)
            step("deflate", zlib.compress, text.encode(), 9)


def site():
    import difflib
    import io
    import textwrap
    from pydoc_data.topics import topics

    from pygments import formatters, highlight, lexers
    from rich.console import Console
    from rich.markdown import Markdown

    console, names = Console(file=io.StringIO(), width=100), list(topics)
    lexer, formatter = lexers.PythonLexer(), formatters.HtmlFormatter()
    for name, text in topics.items():
        with ps.annotate("page"):
            step("print", console.print, step("markdown", Markdown, text[:1500]))
            step("highlight", highlight, text[:1000], lexer, formatter)
            step("wrap", textwrap.fill, text[:4000])
            step("related", difflib.get_close_matches, name, names)


def service():
    """Requests that wait as well as compute."""
    import asyncio
    import gzip
    import hashlib
    import json
    import sqlite3

    database = sqlite3.connect(":memory:")
    database.execute("CREATE TABLE lines (text)")
    lines = [(line,) for text in _sources(20, 10**6) for line in text.splitlines()][:8000]
    step("load", database.executemany, "INSERT INTO lines VALUES (?)", lines)
    query = "SELECT rowid, text FROM lines WHERE text LIKE ?"

    async def client():
        for word in ["self", "return", "if", "def", "the"] * 8:
            with ps.annotate("request"):
                step("sign", hashlib.pbkdf2_hmac, "sha256", word.encode(), b"", 1500)
                step("cache", time.sleep, 0.001)
                rows = step("query", lambda w: database.execute(query, [f"%{w}%"]).fetchall(), word)
                step("gzip", gzip.compress, step("encode", json.dumps, rows).encode(), 4)
            await asyncio.sleep(0)

    async def serve():
        await asyncio.gather(client(), client(), client())

    asyncio.run(serve())


def mailer():
    import base64
    import email.parser
    import email.policy
    import pickle
    import re
    from collections import Counter
    from email.message import EmailMessage

    def compose(text):
        message = EmailMessage()
        message["To"], message["Subject"] = "A Reader <reader@example.org>", "Your file"
        message.set_content(text[:2000])
        message.add_attachment(text.encode(), "text", "x-python")
        return message

    for text in _sources(100, 40_000):
        with ps.annotate("send"):
            data = step("serialize", bytes, step("compose", compose, text))
            step("armour", base64.a85encode, data[:6000])
        with ps.annotate("receive"):
            step("read", email.parser.BytesParser(policy=email.policy.default).parsebytes, data)
            words = step("count", Counter, step("split", re.findall, r"\w+", text))
            step("store", pickle.dumps, words)


if __name__ == "__main__":
    globals()[sys.argv[1]]()
