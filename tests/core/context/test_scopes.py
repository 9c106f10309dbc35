"""Scopes, their numbers and their source locations."""

import pytest

import profstubs as ps
from profstubs.context import scopes
from profstubs.testing import CapturingStubs, listening
from support import block, recording


def test_scopes_count_siblings_of_any_name():
    with ps.scope("warmup"):
        pass
    with ps.scope("step"), ps.annotate("not live"), ps.scope("forward"):
        assert ps.current_scope() == "step.2/forward.1"
        with pytest.raises(RuntimeError, match=r"step\.2/forward\.1 is open"):
            scopes.reset_scopes()


def test_metadata_only_when_frames_are_on():
    with ps.scope("s"):
        assert (scopes.metadata().scope, scopes.metadata().frames) == ("", [])
        scopes.set_frames(True)
        found = scopes.metadata()
        scopes.set_frames(False)
    here, line = "test_metadata_only_when_frames_are_on", found.frames[0].line
    assert found.scope == "s.1"
    assert scopes.short_form(found.frames) == f"location={here}@test_scopes.py:{line}"
    assert scopes.long_form(found.frames).startswith(f"Frames:\n  {here} ({__file__}:{line})\n")


def test_a_range_from_before_the_recording_is_a_scope_and_no_parent():
    with listening(CapturingStubs()), ps.annotate("old"), recording() as run:
        block()
    assert (run.names, run["block"].scope, run["block"].parent_id) == (
        ["block"],
        "old.1/block.1",
        None,
    )
