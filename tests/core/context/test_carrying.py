"""Carrying the context to threads, work items and processes."""

import contextvars
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import profstubs as ps
from profstubs.context import keys, modes
from support import block, recording


def test_a_new_thread_starts_empty_and_wrap_carries_all_four():
    seen = []

    def look():
        seen.append(
            (ps.get_debug_info("a"), ps.current_scope(), keys.is_excluded("itt"), modes.stack_len())
        )

    with ps.debug_info(a=1), ps.scope("s"), ps.exclude("itt"), ps.Sample(every=2):
        targets = [look, ps.wrap(look)]
        for target in targets:
            thread = threading.Thread(target=target)
            thread.start()
            thread.join()
    assert seen == [(None, "", False, 0), (1, "s.1", True, 1)]


def test_a_state_pickles_without_its_modes():
    with (
        ps.debug_info(n=1, lock=threading.Lock()),
        ps.scope("s"),
        ps.exclude("itt"),
        ps.Sample(every=2),
    ):
        state = pickle.loads(pickle.dumps(ps.capture()))
    with ps.restore(state):
        assert (ps.get_debug_info("n"), ps.current_scope(), modes.stack_len()) == (1, "s.1", 0)
        assert "lock" in ps.get_debug_info("lock") and keys.is_excluded("itt")


@pytest.mark.parametrize("other_variables", [0, 5, 200])
def test_a_copied_context_never_sees_later_changes(other_variables):
    variables = [contextvars.ContextVar(str(i)) for i in range(other_variables + 1)]

    def check():
        for variable in variables[1:]:
            variable.set(0)
        for variable in variables:
            with ps.scope("before"):
                expected, copy = ps.current_scope(), contextvars.copy_context()
                copy.run(variable.set, 1)  # It now shares only some of the trie.
                with ps.scope("later"):
                    assert copy.run(ps.current_scope) == expected
            assert copy.run(ps.current_scope) == expected

    contextvars.Context().run(check)


def test_pool_jobs_carry_their_submitters_context_only_while_recording():
    original = ThreadPoolExecutor.submit
    with ThreadPoolExecutor(1) as pool:
        with ps.debug_info(request=0):
            assert pool.submit(ps.get_debug_info, "request").result() is None
        with recording() as run:
            for request in (1, 2):
                with ps.debug_info(request=request), ps.annotate("request"):
                    pool.submit(block, name="job").result()
            pool.submit(block, "unowned").result()
    assert ThreadPoolExecutor.submit is original
    assert [(r.info, run.parent(r).info) for r in run.all("job")] == [
        ({"request": i},) * 2 for i in (1, 2)
    ]
    assert (run["unowned"].info, run.parent("unowned")) == ({}, None)


def test_another_librarys_patch_survives_the_recording():
    original = ThreadPoolExecutor.submit
    with ps.profile("first"):
        ours = ThreadPoolExecutor.submit
        ThreadPoolExecutor.submit = theirs = lambda *a, **k: ours(*a, **k)
    try:
        assert ThreadPoolExecutor.submit is theirs
        with ThreadPoolExecutor(1) as pool, ps.debug_info(a=1):
            assert pool.submit(ps.get_debug_info, "a").result() is None
    finally:
        ThreadPoolExecutor.submit = ours
        ps.profile("second").start().stop()
    assert ThreadPoolExecutor.submit is original
