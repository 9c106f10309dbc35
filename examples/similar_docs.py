"""Find similar docstrings in the standard library. This program has no annotations.

profstubs run --auto examples/similar_docs.py
"""

import ast
import difflib
import sysconfig
from pathlib import Path


def read_docstrings(path):
    module = ast.parse(path.read_bytes())
    functions = [node for node in module.body if isinstance(node, ast.FunctionDef)]
    return [doc for function in functions if (doc := ast.get_docstring(function))]


def count_similar(docs):
    return sum(
        bool(difflib.get_close_matches(doc, docs[:index], cutoff=0.8))
        for index, doc in enumerate(docs)
    )


total = similar = 0
for path in sorted(Path(sysconfig.get_path("stdlib")).glob("[a-l]*.py")):
    docs = read_docstrings(path)
    total += len(docs)
    similar += count_similar(docs)
print(f"{similar} of {total} docstrings resemble another in the same file")
