"""`pytest --profstubs=DIR`."""

import sys
from pathlib import Path

import pytest

import profstubs as ps
from support import MS, Recorded, cli, run
from support.suites import outcomes, paths, run_pytest, suite

ONE_TEST = """
        def helper():
            pass

        def test_one():
            helper()
"""


def test_without_the_option_profstubs_is_not_imported():
    Path("test_it.py").write_text(
        "import sys\n"
        "def test_it():\n"
        "    ours = [name for name in sys.modules if name.lstrip('_').startswith('profstubs')]\n"
        "    assert ours == ['_profstubs_pytest']"
    )
    assert "1 passed" in run(sys.executable, "-m", "pytest").stdout


def test_shared_fixtures_are_no_part_of_any_test():
    suite("""
        @pytest.fixture(scope="session")
        def db():
            with ps.annotate("held"), ps.debug_info(db=1):
                time.sleep(0.05)
                yield
            work()

        @pytest.fixture
        def row(db):
            with ps.annotate("lock"), ps.debug_info(row=2):
                yield
            work()

        @pytest.mark.parametrize("n", [1, 2])
        def test_row(row, n):
            work()
    """)
    printed = run_pytest("--profstubs=run").stdout
    own = ["", "/setup", "/setup/setup row", "/setup/setup row/lock", "/call", "/call/work"]
    own += ["/teardown", "/teardown/teardown row", "/teardown/teardown row/work"]
    assert paths() == {
        "collect test_it.py",
        "setup db for the session",
        "setup db for the session/held",
        "teardown db for the session",
        "teardown db for the session/work",
        *(f"test_row[{n}]{path}" for n in (1, 2) for path in own),
    }
    recorded = Recorded("run")
    first, last = (recorded[f"test_it.py::test_row[{n}]"] for n in (1, 2))
    setup, teardown = (recorded[f"{step} db for the session"] for step in ("setup", "teardown"))
    assert setup.duration_ns >= 50 * MS and setup.start_ns + setup.duration_ns <= first.start_ns
    assert last.start_ns + last.duration_ns <= teardown.start_ns and teardown.info == {}
    assert recorded.all("work")[0].info == {"db": 1, "row": 2, "test": first.name}
    assert printed.index("setup db for") < printed.index(first.name) < printed.index("Recorded in")


def test_outcomes_and_errors():
    suite('''
        @pytest.fixture
        def broken():
            raise OSError("no")

        @pytest.fixture
        def absent():
            pytest.skip()

        @pytest.fixture
        def messy():
            yield
            raise KeyError(1)

        @pytest.fixture(scope="module")
        def shared():
            yield

        def documented():
            """
            >>> work()
            """

        class Case(unittest.TestCase):
            def test_case(self):
                self.assertEqual(1, 2)

        def test_exit(): raise SystemExit(0)
        def test_setup(broken): pass
        def test_teardown(messy): pass
        def test_skip(absent): pass
        @pytest.mark.xfail
        def test_xfail(): assert False
        @pytest.mark.xfail
        def test_xpass(): pass
        @pytest.mark.xfail(strict=True, reason="why")
        def test_strict(): pass
        def test_last(shared, messy): pass
    ''')
    run_pytest("--profstubs=run", "--doctest-modules", status=1)
    assert outcomes() == [
        ("test_it.documented", "passed", None),
        ("test_case", "failed", "AssertionError: 1 != 2"),
        ("test_exit", "failed", "SystemExit: 0"),
        ("test_setup", "error", "OSError: no"),
        ("test_teardown", "error", "KeyError: 1"),
        ("test_skip", "skipped", None),
        ("test_xfail", "xfailed", None),
        ("test_xpass", "xpassed", None),
        ("test_strict", "failed", "Failed: [XPASS(strict)] why"),
        ("test_last", "passed", None),
    ]
    recorded = Recorded("run")
    assert [r.name for r in recorded.ranges if r.error and r.parent_id] == ["setup broken"]
    [mark] = recorded.trace.marks()
    assert mark.fields == {"test": "test_it.py::test_last", "error": "KeyError: 1"}


def test_reruns_and_an_interrupt():
    Path("conftest.py").write_text(
        "from _pytest.runner import runtestprotocol\n"
        "def pytest_runtest_protocol(item):\n"
        "    runtestprotocol(item, log=False)\n"
    )
    suite("""
        runs = []

        @pytest.fixture
        def held():
            yield

        def test_flaky():
            runs.append(1)
            if len(runs) == 1:
                raise ValueError

        def test_stopped(held):
            raise KeyboardInterrupt
    """)
    assert "Recorded in run" in run_pytest("--profstubs=run", status=2).stdout
    assert outcomes() == [
        ("test_flaky", "failed", "ValueError"),
        ("test_flaky", "passed", None),
        ("test_stopped", "interrupted", None),
    ]
    assert all(r.duration_ns is not None for r in Recorded("run").ranges)


def test_a_collection_error():
    suite("        import not_there")
    run_pytest("--profstubs=run", status=2)
    assert Recorded("run")["collect test_it.py"].error.endswith("No module named 'not_there'")


def test_strange_ids_stay_apart_and_stay_text():
    Path("pytest.ini").write_text(
        "[pytest]\ndisable_test_id_escaping_and_forfeit_all_rights_to_community_support = true"
    )
    suite("""
        @pytest.mark.parametrize(
            "n", range(3), ids=["x" * 9000 + "1", "x" * 9000 + "2", "\\x1b[2J/[red]"]
        )
        def test_text(n):
            pass
    """)
    printed = run_pytest("--profstubs=run").stdout
    names = {name for name, _, _ in outcomes()}
    assert len(names) == 3 and max(map(len, names)) <= 4096 and "x" * 300 not in printed
    assert "\x1b" not in printed and "test_text[\\x1b[2J/[red]]" in printed


def test_a_test_that_listens_sees_nothing_of_the_plugin():
    suite("""
        from profstubs.testing import capturing

        @pytest.fixture
        def seen():
            with capturing() as seen:
                yield seen
            assert seen.names == ["work"]

        @pytest.fixture
        def own(tmp_path):
            with ps.profile(tmp_path / "own") as own:
                yield own

        def test_block():
            with ps.debug_info(request=1), capturing() as seen:
                work()
            assert [(r.info, "/" in r.scope) for r in seen.ranges] == [({"request": 1}, False)]
            work("after")

        def test_fixture(seen):
            work()
            assert seen.ranges[0].info == {} and "/" not in seen.ranges[0].scope

        def test_recording(own):
            work()
            assert [(r.scope, r.info) for r in ps.load(own.path).ranges()] == [("work.1", {})]

        def test_later():
            work()
    """)
    run_pytest("--profstubs=run")
    assert {"test_block/call/after", "test_fixture/call", "test_later/call/work"} <= paths()
    assert [outcome for _, outcome, _ in outcomes()] == ["passed"] * 4


def test_the_recorder_calls_no_mock():
    suite("""
        from unittest import mock

        @pytest.fixture
        def mocks():
            with mock.patch("builtins.open") as first, mock.patch("os.open") as second:
                yield first, second

        @pytest.mark.parametrize("n", range(20))
        def test_mocked(mocks, n):
            for _ in range(10_000):
                work()
            assert not any(mocked.called for mocked in mocks)
    """)
    run_pytest("--profstubs=run")
    assert len(ps.load("run").ranges()) == 1 + 20 * 10_006


def test_an_async_case_of_unittest():
    suite("""
        class Case(unittest.IsolatedAsyncioTestCase):
            async def asyncSetUp(self):
                work("prepare")

            async def test_async(self):
                work()
    """)
    run_pytest("--profstubs=run")
    assert {"Case::test_async/call/prepare", "Case::test_async/call/work"} <= paths()


def test_a_recording_is_replaced_only_when_asked():
    suite("""
        def test_moves():
            os.chdir("/")
    """)
    home = {"HOME": Path.cwd()}
    run_pytest("--profstubs", "~/run", env=home)
    before = set(Path("run").iterdir())
    assert "add --profstubs-overwrite" in run_pytest("--profstubs=run", status=4).stderr
    run_pytest("--profstubs=run", "--profstubs-overwrite", "--collect-only")
    assert set(Path("run").iterdir()) == before
    assert "test_moves" in run_pytest("--profstubs=run", "--profstubs-overwrite").stdout
    assert before.isdisjoint(Path("run").iterdir()) and len(outcomes()) == 1


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--profstubs", "tests/"], "write --profstubs=DIR"),
        (["--profstubs", "tests/test_it.py::test_one"], "write --profstubs=DIR"),
        (["--profstubs=tests", "--profstubs-overwrite"], "holds no recording"),
        (["--profstubs="], "name of a new folder"),
        (["--profstubs=run", "--profstubs-source=improts"], "imports"),
    ],
)
def test_bad_options_get_one_line(arguments, cause):
    Path("tests").mkdir()
    suite(ONE_TEST, "tests/test_it.py")
    [line] = run_pytest(*arguments, status=4).stderr.strip().splitlines()
    assert cause in line
    assert [file.name for file in Path("tests").iterdir()] == ["test_it.py"]
    assert not Path("run").exists()


def test_chosen_functions():
    suite(ONE_TEST)
    run_pytest("--profstubs=run", "--profstubs-functions=*.helper")
    assert "test_one/call/helper" in paths()


def test_under_profstubs_run_it_has_the_sources_and_no_frame_of_pytest():
    suite(ONE_TEST)
    fatal = "-Werror::pytest.PytestAssertRewriteWarning"
    cli("run", "--auto", "-o", "outer", "-m", "pytest", fatal, "--profstubs=run")
    assert any(path.endswith("/test_one/helper") for path in paths())
    modules = {row.module.partition(".")[0] for row in ps.load("run").rows() if row.module}
    assert modules.isdisjoint({"_pytest", "pluggy"})


def test_a_recording_that_conftest_has_started_is_left_alone():
    Path("conftest.py").write_text("import profstubs\nprofstubs.profile('own').start()")
    assert "already recording to" in run_pytest("--profstubs=run", status=4).stderr
    assert not Path("run").exists()
