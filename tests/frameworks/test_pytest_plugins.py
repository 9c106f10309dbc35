"""`pytest --profstubs=DIR` with xdist, pytest-asyncio, AnyIO and freezegun."""

from pathlib import Path

import pytest

from support import MS, Recorded, cli
from support.suites import outcomes, paths, run_pytest, suite


def test_paths_are_the_same_under_xdist():
    suite("""
        @pytest.fixture(scope="module")
        def db():
            with ps.annotate("held"):
                yield

        @pytest.mark.xdist_group("group")  # Some versions of xdist add this to the id.
        def test_grouped():
            work()

        @pytest.mark.parametrize("n", range(6))
        def test_many(db, n):
            work()
    """)
    run_pytest("--profstubs=alone", plugins=["xdist"])
    printed = run_pytest("--profstubs=run", "-n2", "--dist=loadgroup", plugins=["xdist"]).stdout
    assert paths() == paths("alone") and sorted(outcomes()) == sorted(outcomes("alone"))
    assert len({r.pid for r in Recorded("run").all("work")}) == 2
    assert printed.count("Recorded in run") == 1


def test_recordings_of_a_suite_can_be_compared():
    suite("""
        @pytest.mark.parametrize("n", range(4))
        def test_it(n):
            time.sleep(0.6 if os.getenv("SLOW") == str(n) else 0.02)
    """)
    for run in range(3):
        run_pytest(f"--profstubs=before/{run}")
        run_pytest(f"--profstubs=after/{run}", env={"SLOW": 2})
    failed = cli("diff", "before", "after", "--fail-above", "50%", status=3).stderr
    assert "Slower: test_it.py::test_it[2]/call" in failed


def test_a_worker_that_crashes():
    suite("""
        def test_crash():
            os._exit(1)

        def test_after():
            pass
    """)
    printed = run_pytest("--profstubs=run", "-n1", plugins=["xdist"], status=1).stdout
    assert outcomes() == [("test_crash", None, None), ("test_after", "passed", None)]
    assert "Unfinished: test_it.py::test_crash" in printed


def test_xdist_needs_the_equals_sign():
    refused = run_pytest("--profstubs", "run", "-n1", plugins=["xdist"], status=4)
    assert "write --profstubs=run" in refused.stderr and not Path("run").exists()


@pytest.mark.parametrize(
    ("plugin", "fixture", "loop"),
    [
        ("asyncio", "pytest_asyncio.fixture", "loop_scope='module'"),
        ("anyio", "pytest.fixture", ""),
    ],
)
def test_async_tests_that_share_a_loop(plugin, fixture, loop):
    suite(f"""
        import pytest_asyncio

        pytestmark = pytest.mark.{plugin}({loop})

        @pytest.fixture(scope="module")
        def anyio_backend():
            return "asyncio"

        @{fixture}(scope="module", {loop})
        async def server():
            yield
            work("stop")

        class TestIt:
            @{fixture}({loop})
            async def client(self, server):
                self.is_ready = True
                with ps.debug_info(user="ann"):
                    yield
                work("close")

            @pytest.mark.parametrize("n", [1, 2])
            async def test_async(self, client, n):
                assert self.is_ready
                work()
    """)
    run_pytest("--profstubs=run", plugins=[plugin])
    recorded = Recorded("run")
    assert recorded.parent("stop").name == "teardown server for test_it.py"
    assert recorded["stop"].info == {}
    for r, close in zip(recorded.all("work"), recorded.all("close"), strict=True):
        test = recorded.parent(recorded.parent(r))
        assert r.info == {"user": "ann", "test": test.name} and close.info == {"test": test.name}
        assert recorded.parent(close).name == "teardown client"
    assert len({r.info["test"] for r in recorded.all("work")}) == 2


def test_a_frozen_clock_changes_no_time():
    suite("""
        import freezegun

        @pytest.fixture
        def frozen():
            with freezegun.freeze_time("2001-01-01"):
                yield

        def test_frozen(frozen):
            time.sleep(0.01)
    """)
    run_pytest("--profstubs=run")
    assert Recorded("run")["call"].duration_ns >= 10 * MS
