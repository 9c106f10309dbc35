"""Work that is dropped half-way is closed in the middle of someone else's."""

import asyncio
import gc

import pytest

import profstubs as ps
from profstubs.context.debug_info import ChainGuard, current
from support import recording

GUARDS = {
    "debug_info": lambda: ps.debug_info(job=1),
    "restore": lambda: ps.restore(ps.capture()),
    "chain": lambda: ChainGuard(current()),
}


@pytest.fixture(autouse=True)
def _collect_on_request_only():
    gc.disable()
    yield
    gc.enable()


@pytest.mark.parametrize("decorate", [ps.annotate, lambda function: function])
@pytest.mark.parametrize("guard", GUARDS.values(), ids=GUARDS)
def test_a_collected_task_leaves_another_request_alone(guard, decorate):
    @decorate
    async def forgotten():
        with guard(), ps.annotate("waiting"):
            await asyncio.get_running_loop().create_future()

    async def handle(request):
        with ps.debug_info(request=request), ps.annotate("handle"):
            if request == 1:
                asyncio.create_task(forgotten())  # noqa: RUF006
            await asyncio.sleep(0)
            if request == 2:
                gc.collect()
                with ps.annotate("query"):
                    pass

    async def main():
        for request in (1, 2):
            await asyncio.create_task(handle(request))

    with recording() as run:
        asyncio.run(main())
    assert run["waiting"].duration_ns is not None
    assert run["query"].info == run.parent("query").info == {"request": 2}


@pytest.mark.parametrize("guard", GUARDS.values(), ids=GUARDS)
def test_a_generator_closed_late_leaves_another_request_alone(guard):
    def rows():
        with guard():
            yield

    with ps.debug_info(request=1):
        next(unfinished := rows())
    with ps.debug_info(request=2):
        unfinished.close()
        assert current().as_dict() == {"request": 2}
    assert current() is None


@pytest.mark.parametrize("guard", [ps.restore, lambda state: ChainGuard(state.info)])
def test_a_generator_closed_inside_a_range_takes_its_context_back(guard):
    def rows(state):
        with guard(state):
            ps.context.debug_info.push("row", 1)
            yield

    with ps.debug_info(request=1):
        unfinished = rows(ps.capture())
    with recording():
        next(unfinished)
        with ps.annotate("clean-up"):
            unfinished.close()
        assert (current(), ps.current_scope()) == (None, "")
