"""Comparisons of a field that is a float, which are compiled unless it is very large."""

import math

import profstubs as ps
from support import recording

SIZES = [-math.inf, -0.5, 0.0, 0.1, 2.0**53 - 1, 2.0**53, 2.0**63, math.inf, math.nan]


def test_they_agree_with_python():
    with recording() as run:
        for size in SIZES:
            with ps.annotate("work", size=size):
                pass
    for bound in (-0.5, 0, 0.1, 2**53 - 1, 2**53 + 1, 2**63 + 1):
        for operator in ("<", "<=", ">", ">="):
            found = [r.fields["size"] for r in run.trace.where(f"size{operator}{bound}").ranges()]
            assert found == [
                size for size in SIZES if eval(f"size {operator} {bound}", {"size": size})
            ]
