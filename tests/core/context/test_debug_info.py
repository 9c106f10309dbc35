"""Debug info, and links between ranges."""

import pytest

import profstubs as ps
from profstubs.context import debug_info, scopes
from profstubs.testing import capturing
from support import block, recording


def test_debug_info_is_kept_while_nothing_listens_and_reaches_every_listener():
    with ps.debug_info(request=17, user="ann"), ps.debug_info(user="bo", request=None):
        assert (ps.get_debug_info("request"), ps.get_debug_info("other")) == (17, None)
        with recording(frames=True) as run, capturing() as seen, ps.scope("layer"):
            block()
    for r in (run["block"], seen.ranges[0]):
        assert (r.info, r.scope) == ({"request": 17, "user": "bo"}, "layer.1/block.1")
        assert r.location == f"block@__init__.py:{block.__code__.co_firstlineno + 1}"
    assert not scopes.frames_enabled()


def test_pop_and_peek_name_the_kind_on_top():
    debug_info.push("a", 1)
    for call in (debug_info.pop, debug_info.peek):
        with pytest.raises(RuntimeError, match="kind 'b', but the top entry is 'a'"):
            call("b")


def test_links_name_the_ranges_that_a_batch_serves():
    states = []
    with recording() as run:
        for _ in range(3):
            with ps.annotate("request"), ps.scope("waiting"):
                states.append(ps.capture())
        with ps.annotate("batch", links=iter(states)):
            pass
    assert run["batch"].links == [r.id for r in run.all("request")]
