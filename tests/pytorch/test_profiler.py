"""Ranges in torch.profiler, with no opt-in."""

import asyncio
import json
import pickle
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

import pytest

import profstubs as ps
from profstubs.testing import Conformance, capturing
from profstubs_torch import TorchStubs
from support import python, recording, run

torch = pytest.importorskip("torch")
profile, record_function = torch.profiler.profile, torch.profiler.record_function


def annotations(profiler):
    """Their names, in order of start. `events()` would merge one that came twice."""
    events = getattr(profiler, "profiler", profiler).kineto_results.events()
    ours = [e for e in events if e.is_user_annotation() and "ProfilerStep" not in e.name()]
    return [event.name() for event in sorted(ours, key=lambda event: event.start_ns())]


def by_name(profiler):
    return {event.name: event for event in profiler.events()}


class TestTorch(Conformance):
    make_stubs = TorchStubs

    @pytest.fixture(autouse=True)
    def _profiling(self):
        with profile():
            yield


def test_ranges_stand_above_their_operators():
    def rows():
        with ps.annotate("held"):
            yield

    with profile() as profiler:
        with ps.annotate("outer", n=1), ps.annotate("inner"):
            torch.ones(4).sin()
        source = rows()
        next(source)
        with ps.annotate("consumer"):
            list(source)
            time.sleep(0.03)
        ps.mark("mark")
    events = by_name(profiler)
    assert annotations(profiler) == ["outer", "inner", "held", "consumer", "mark"]
    assert events["aten::sin"].cpu_parent is events["inner"]
    assert events["inner"].cpu_parent is events["outer"]
    assert events["held"].time_range.end + 29_000 < events["consumer"].time_range.end


@pytest.mark.parametrize(
    "start",
    [
        "import profstubs as ps, torch; profiler = torch.autograd.profiler.profile().__enter__()",
        "import torch, profstubs_torch, profstubs as ps; profiler = torch.profiler.profile()"
        ".__enter__()",
        "import torch; profiler = torch.profiler.profile().__enter__(); import profstubs as ps",
    ],
)
def test_any_order_of_imports_and_start_will_do_and_nothing_listens_afterwards(start):
    source = f"""
import sys
{start}
with ps.annotate("ours"):
    pass
profiler.__exit__(None, None, None)
print([event.name for event in getattr(profiler, "profiler", profiler).function_events])
assert not ps._core.hot.is_listening() and "pluggy" not in sys.modules
"""
    done = run(sys.executable, "-c", source)
    assert done.stdout == "['ours']\n" and "profstubs" not in done.stderr


def test_a_schedule_gets_its_active_steps_and_the_others_go_nowhere():
    cycles, enabled = [], []
    schedule = torch.profiler.schedule(wait=1, warmup=1, active=2, repeat=2)
    with profile(schedule=schedule, on_trace_ready=lambda p: cycles.append(annotations(p))) as p:
        for step in range(9):
            with ps.annotate(f"step {step}"):
                enabled.append(ps.enabled())
            p.step()
    assert cycles == [["step 2", "step 3"], ["step 6", "step 7"]]
    assert enabled == [False, False, True, True] * 2 + [False]


def test_a_range_is_cut_at_the_stop_and_one_from_before_the_start_is_left_out():
    with recording() as recorded:
        before = ps.range_start("before")
        with profile() as first:
            ps.range_push("across")
            ps.range_end(before)
        with profile() as second:
            ps.range_pop()
            ps.mark("later")
    assert annotations(first) == ["across"] and annotations(second) == ["later"]
    assert not by_name(first)["across"].is_async  # That is how PyTorch shows one with no end.
    assert recorded["before"].duration_ns and recorded["across"].duration_ns


def test_ranges_that_end_in_the_profilers_next_run_damage_no_memory():
    python("""
        import torch

        for _ in range(5):
            with torch.profiler.profile():
                handles = [ps.range_start("across") for _ in range(3000)]
            with torch.profiler.profile():
                bystanders = [bytearray(size) for size in range(600, 200_000, 400)]
                for handle in handles:
                    ps.range_end(handle)
            assert all(data.count(0) == len(data) for data in bystanders)
    """)


def test_the_kinds_of_profiler_have_the_names_that_we_look_for():
    from profstubs_torch.profiler import _BACKEND_FOR_KIND  # `emit_nvtx` needs a CUDA build.

    assert _BACKEND_FOR_KIND.keys() < torch._C._profiler.ActiveProfilerType.__members__.keys()


def test_a_start_that_fails_switches_nothing_on_or_off():
    with pytest.raises(TypeError):
        torch.autograd.profiler._enable_profiler("no configuration")
    assert not ps.enabled()
    with profile() as profiler, ps.annotate("open"):
        with pytest.raises(RuntimeError):
            torch.autograd.profiler.emit_itt().__enter__()
        ps.mark("still on")
    assert by_name(profiler)["still on"].cpu_parent.name == "open"


@pytest.mark.parametrize("all_threads", [False, True])
def test_a_threads_ranges_show_where_its_record_functions_do(all_threads):
    def work():
        with ps.annotate("ours"), record_function("theirs"):
            pass

    configuration = torch._C._profiler._ExperimentalConfig
    all_threads &= "profile_all_threads" in configuration.__init__.__doc__
    options = {"profile_all_threads": True} if all_threads else {}
    with profile(experimental_config=configuration(**options)) as profiler:
        thread = threading.Thread(target=work)
        thread.start(), thread.join()
    assert annotations(profiler) == ["ours", "theirs"] * all_threads and not ps.enabled()


def test_interleaved_tasks_keep_their_own_ends():
    async def task(name, wait_for, then_set):
        with ps.annotate(name):
            await wait_for()
        time.sleep(0.01)
        then_set.set()

    async def main():
        done = asyncio.Event()
        await asyncio.gather(task("a", lambda: asyncio.sleep(0), done), task("b", done.wait, done))

    with profile() as profiler:
        asyncio.run(main())
    a, b = (by_name(profiler)[name].time_range for name in "ab")
    assert a.start < b.start < a.end < b.end - 9000


def test_a_forked_worker_feeds_no_copy_of_the_profiler():
    class Rows(torch.utils.data.Dataset):
        def __getitem__(self, index):
            with ps.annotate("row"):
                return ps.enabled()

    options = {"num_workers": 1, "multiprocessing_context": "fork", "batch_size": None}
    with profile() as profiler, ps.annotate("epoch"):
        assert list(torch.utils.data.DataLoader(Rows(), sampler=[0, 1], **options)) == [False] * 2
        ps.mark("after")
    assert by_name(profiler)["after"].cpu_parent.name == "epoch"


def test_keys_and_silent_domains_choose_what_it_gets():
    silent = ps.Domain("silent", default=False)
    with profile() as profiler:
        with ps.exclude("torch"):
            ps.mark("excluded")
        with ps.include("torch"):
            ps.mark("included"), silent.mark("silent")
        with ps.include("domain:silent"):
            silent.mark("asked for")
    with ps.include("torch"), ps.annotate("no profiler"):
        assert annotations(profiler) == ["included", "asked for"]


def test_the_environment_can_exclude_it():
    program = """
        import torch

        with torch.profiler.profile() as profiler, ps.annotate("ours"):
            pass
        print(len(profiler.events()))
    """
    assert python(program, env={"PROFSTUBS_EXCLUDE": "torch"}).stdout == "0\n"


def test_tracing_and_compiling_see_nothing_of_it():
    from torch.fx.experimental.proxy_tensor import make_fx

    def backend(module, inputs):
        graphs.append([node.target for node in module.graph.nodes if node.op.startswith("call")])
        return module

    @torch.compiler.disable(recursive=False)
    def left_to_python(x):
        with ps.annotate("uncompiled"):
            return x

    @ps.annotate("inside")
    def step(x):
        return left_to_python(x.sin()).cos()

    def traced(x):
        with ps.annotate("traced"):
            return x.sin()

    torch.compiler.reset()
    graphs, compiled, x = [], torch.compile(step, backend=backend), torch.ones(2)
    compiled(x)
    with torch._dynamo.config.patch(error_on_recompile=True):
        with profile() as profiler, ps.annotate("around"):
            compiled(x)
        compiled(x)
    assert graphs == [["sin"], ["cos"]] and annotations(profiler) == ["around", "uncompiled"]
    with profile():
        assert "profiler" not in make_fx(traced)(x).code


def test_it_may_be_stepped_inside_a_compiled_function():
    @torch.compile(backend="eager")
    def step(x):
        x = x.sin()
        profiler.step()
        return x.cos()

    cycles, schedule = [], torch.profiler.schedule(wait=0, warmup=1, active=1)
    with profile(schedule=schedule, on_trace_ready=lambda p: cycles.append(annotations(p))) as p:
        profiler = p
        for i in range(4):
            with ps.annotate(f"step {i}"):
                step(torch.ones(1))
    assert [[n for n in names if n.startswith("step")] for names in cycles] == [
        ["step 1"],
        ["step 3"],
    ]


def test_the_source_and_the_backend_echo_nothing():
    with capturing() as captured, recording(sources=["torch"]), profile() as profiler:
        with ps.annotate("ours"), record_function("theirs"):
            torch.nn.ReLU()(torch.ones(1))
    for names in (captured.names, annotations(profiler)):
        assert [n for n in names if not n.startswith("profstubs")] == ["ours", "theirs", "ReLU"]


def test_a_profiler_inside_another_with_ranges_open_harms_nothing():
    python("""
        from contextlib import suppress
        from torch.profiler import profile
        import torch

        for _ in range(200):
            with suppress(RuntimeError), profile():  # Old versions fail to stop the outer one.
                with ps.annotate("step"), ps.annotate("part"), profile() as inner:
                    with ps.annotate("inner"):
                        torch.ones(2)
            assert inner.events()[0].name == "inner"
        assert not ps.enabled()
    """)


def test_another_threads_emit_itt_leaves_the_ranges_of_a_running_profiler_alone():
    def emit():
        with suppress(AssertionError, RuntimeError), torch.autograd.profiler.emit_itt():
            pass  # Some builds have no ITT.

    with profile() as profiler, ps.annotate("outer"):
        thread = threading.Thread(target=emit)
        thread.start(), thread.join()
        with ps.annotate("later"):
            pass
    assert by_name(profiler)["later"].cpu_parent.name == "outer"


def test_a_timeout_reaches_the_program_and_leaves_no_range_open():
    python("""
        import gc, signal, time, torch

        def on_alarm(*_):
            raise TimeoutError

        signal.signal(signal.SIGALRM, on_alarm), gc.disable()
        with torch.profiler.profile() as profiler:
            for i in range(1000):
                try:
                    signal.setitimer(signal.ITIMER_REAL, (100 + i / 10) / 1e6)
                    while signal.getitimer(signal.ITIMER_REAL)[0]:
                        with ps.annotate("work"):
                            pass
                    time.sleep(5)
                except TimeoutError:
                    continue
                raise SystemExit("swallowed")
            ps.mark("last")
        events = profiler.profiler.kineto_results.events()
        [last] = [event.start_ns() for event in events if event.name() == "last"]
        assert all(event.end_ns() <= last for event in events if event.name() == "work")
    """)


def test_a_quote_in_a_name_leaves_the_chrome_trace_valid():
    with profile() as profiler, ps.annotate('select "id"'):
        pass
    profiler.export_chrome_trace("trace.json")
    events = json.loads(Path("trace.json").read_text())["traceEvents"]
    assert "select 'id'" in [event.get("name") for event in events]


def test_the_wrapped_functions_can_still_be_pickled():
    start = torch.autograd.profiler._enable_profiler
    assert pickle.loads(pickle.dumps(start)) is start
