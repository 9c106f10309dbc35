"""Fields in the exports, which spell the usual values without the `json` module's encoder."""

import json
import math
from pathlib import Path

import profstubs as ps
from support import recording

PLAIN = [None, True, False, 0.1, -0.0, 1e22, 5e-324, "", 'a "b" \\ \n \x00 é 😀', 2**63 - 1]
AS_TEXT = [(math.inf, "inf"), (2**63, str(2**63)), ("\ud800", "\\ud800")]


def test_each_kind_of_value_is_read_back_as_it_was():
    # More texts than the cache has places, and each value twice.
    pairs = [*((v, v) for v in [*PLAIN, *map(str, range(5000))]), *AS_TEXT] * 2
    with recording() as run:
        for value, _ in pairs:
            with ps.annotate("work", value=value):
                pass
    run.trace.export("out.json")
    events = json.loads(Path("out.json").read_bytes())["traceEvents"]
    in_json = [event["args"]["fields"] for event in events if event["name"] == "work"]
    in_arrow = map(json.loads, run.trace.to_arrow()["fields"].to_pylist())
    for fields in (in_json, in_arrow):
        assert [repr(each["value"]) for each in fields] == [repr(read) for _, read in pairs]
