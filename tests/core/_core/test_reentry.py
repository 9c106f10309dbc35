"""Ranges and interrupts inside signal handlers, backends and finalizers."""

from support import Recorded, python


def test_ranges_inside_signal_handlers():
    done = python("""
        import signal
        from profstubs.testing import capturing
        ticks = []

        def tick(*_):
            ticks.append(None)
            with ps.annotate("tick", n=len(ticks)):
                pass
            if ticking:  # Only now, or on a busy machine the handlers would nest without end.
                signal.setitimer(signal.ITIMER_REAL, 0.0005)

        ticking = True
        signal.signal(signal.SIGALRM, tick)
        with ps.profile("run"), capturing():
            signal.setitimer(signal.ITIMER_REAL, 0.0005)
            for i in range(40_000):
                with ps.annotate(f"step {i}", value=[i]):
                    pass
            ticking = False
            signal.setitimer(signal.ITIMER_REAL, 0)
        print(len(ticks))
    """)
    run = Recorded("run")
    assert len(run.all("tick")) == int(done.stdout) > 0
    assert len(run.ranges) == 40_000 + int(done.stdout)
    assert None not in [r.duration_ns for r in run.ranges]


def test_an_interrupt_inside_a_backend_reaches_the_program_and_leaves_no_scope():
    python("""
        from profstubs.testing import CapturingStubs, listening

        class Interrupted(CapturingStubs):
            def begin_range(self, span):
                raise KeyboardInterrupt

        with ps.profile("run"), listening(Interrupted()):
            try:
                with ps.annotate("x"):
                    raise SystemExit("swallowed")
            except KeyboardInterrupt:
                assert ps.current_scope() == ""
    """)


def test_ranges_inside_finalizers_and_at_shutdown():
    done = python("""
        import atexit, contextvars, gc

        class Garbage:
            def __init__(self, name):
                self.name, self.cycle = name, self

            def __del__(self, ps=ps):
                with ps.debug_info(a=1), ps.annotate(self.name):
                    pass

        atexit.register(ps.annotate("atexit")(lambda: None))
        ps.profile("run").start()
        variables = [contextvars.ContextVar(str(i)) for i in range(40)]
        for i in range(20_000):
            gc.set_threshold(2 + i % 11)
            Garbage("collected")
            variables[i % 40].set([i])  # On Python 3.11 a collection can begin inside this.
            with ps.annotate("step"):
                assert variables[i % 40].get() == [i]
        gc.collect()
        last = Garbage("shutdown")
    """)
    run = Recorded("run")
    counts = [len(run.all(name)) for name in ("collected", "step", "atexit", "shutdown")]
    assert counts == [20_000, 20_000, 1, 1] and not done.stderr
    assert {r.parent_id for r in run.all("step")} == {None}
