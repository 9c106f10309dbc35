"""`%%profstubs` in a real Jupyter kernel, and in the terminal's shell."""

import os
import re
import sys
import tempfile
from pathlib import Path

import pytest
from jupyter_client.manager import KernelManager

import profstubs as ps
from support import Recorded, python, run

_FIRST_CELL = """
%load_ext profstubs
import asyncio, os, time
import profstubs as ps

def slow():
    time.sleep(0.02)

@ps.annotate
def marked():
    slow()
"""


class Cell:
    """What the kernel has sent for one cell."""

    def __init__(self):
        self.kinds, self.printed, self.traceback = [], "", ""
        self.value = self.shown = self.reply = None

    def take(self, message):
        kind, content = message["msg_type"], message["content"]
        if kind == "stream":
            self.printed += content["text"]
        elif kind == "execute_result":
            self.value = content["data"]
        elif kind == "display_data":
            self.shown = content["data"]
        elif kind == "error":
            self.traceback = re.sub(r"\x1b\[[0-9;]*m", "", "\n".join(content["traceback"]))
        if kind in ("execute_result", "display_data", "error"):
            self.kinds.append(kind)


class Kernel:
    def __init__(self, manager, temporary):
        self.manager, self.client, self.temporary = manager, manager.client(), temporary

    def run(self, code, status="ok", interrupt_at=None):
        cell = Cell()

        def take(message):
            cell.take(message)
            if message["content"].get("text") == interrupt_at is not None:
                self.manager.interrupt_kernel()

        reply = self.client.execute_interactive(
            code, output_hook=take, timeout=120, stop_on_error=False
        )
        cell.reply = reply["content"]
        assert cell.reply["status"] == status, cell.printed + cell.traceback
        return cell

    def text_of(self, expression):
        return self.run(expression).value["text/plain"]

    def last_names(self):
        code = "trace = %profstubs\nfor r in trace.ranges(): print(r.name)"
        return self.run(code).printed.splitlines()


@pytest.fixture(scope="module")
def _started_kernel():
    # Not under tmp_path, as the path of a socket may have only about a hundred characters.
    with tempfile.TemporaryDirectory() as home:
        (temporary := Path(home, "tmp")).mkdir()
        manager = KernelManager(
            transport="ipc", ip=f"{home}/socket", connection_file=f"{home}/kernel.json"
        )
        manager.kernel_spec.argv[0] = sys.executable
        manager.start_kernel(env={**os.environ, "IPYTHONDIR": home, "TMPDIR": str(temporary)})
        kernel = Kernel(manager, temporary)
        try:
            kernel.client.start_channels()
            kernel.client.wait_for_ready(120)
            kernel.run(_FIRST_CELL)
            yield kernel
        finally:
            kernel.client.stop_channels()
            manager.shutdown_kernel(now=True)


@pytest.fixture
def kernel(_started_kernel):
    _started_kernel.run(f"os.chdir({os.getcwd()!r})")
    yield _started_kernel
    assert _started_kernel.text_of("ps.enabled()") == "False"
    assert list(_started_kernel.temporary.glob("profstubs*")) == []


def test_a_cell_keeps_its_variables_and_value_and_can_be_run_again(kernel):
    for count in (1, 2):
        cell = kernel.run(f"%%profstubs\nn = {count}\nfor i in range(n): marked()\nn * 10")
        assert cell.kinds == ["execute_result", "display_data"]
        assert cell.value["text/plain"] == kernel.text_of("_") == f"{count}0"
        assert kernel.last_names() == ["marked"] * count and kernel.text_of("n") == str(count)
    assert kernel.run("%%profstubs\nn;").kinds == ["display_data"]
    assert os.listdir() == []


def test_the_cell_a_trace_and_a_diff_display_themselves(kernel):
    shown = kernel.run("%%profstubs\nmarked()").shown
    kernel.run("before = %profstubs")
    kernel.run("%%profstubs\nmarked(), marked()")
    selected = kernel.run("before.where(name='marked')").value
    compared = kernel.run("after = %profstubs\nbefore.diff(after)").value
    for forms in (shown, selected, compared):
        assert "<iframe" in forms["text/html"] and "marked" in forms["text/html"]
        assert re.search(r"^marked +\d", forms["text/plain"], re.MULTILINE)


def test_top_level_await(kernel):
    cell = kernel.run("""%%profstubs
@ps.annotate
async def fetch(n):
    return await asyncio.sleep(0.01, n)
await asyncio.gather(fetch(1), fetch(2))""")
    assert cell.value["text/plain"] == "[1, 2]" and kernel.last_names() == ["fetch"] * 2


def test_only_what_follows_an_await_is_said_to_block_the_loop(kernel):
    for first, blocks in (("pass", False), ("await asyncio.sleep(0)", True)):
        kernel.run(f"%%profstubs\n{first}\nwith ps.annotate('step'): time.sleep(0.15)")
        report = kernel.text_of("trace = %profstubs\ntrace.summary()")
        assert ("blocked the event loop" in report) == blocks


@pytest.mark.parametrize("wait", ["pass", "await asyncio.sleep(0)"])
def test_a_failing_cell_fails_with_a_plain_traceback_and_is_still_shown(kernel, wait):
    cell = kernel.run(f"%%profstubs --auto\n\n{wait}\nmarked()\n1 / 0\nmarked()", "error")
    assert cell.reply["ename"] == "ZeroDivisionError" and cell.kinds == ["error", "display_data"]
    assert re.findall(r"^(?:Cell|File) .*?(\d+)$", cell.traceback, re.MULTILINE) == ["5"]
    names = kernel.last_names()
    assert names.count("marked") == 1 and not [n for n in names if n.startswith("import ")]


def test_a_syntax_error_has_its_line_and_starts_nothing(kernel):
    cell = kernel.run("%%profstubs -o run\nmarked()\ndef (", "error")
    assert "line 3" in cell.traceback and os.listdir() == []


@pytest.mark.parametrize("wait", ["time.sleep(0.01)", "await asyncio.sleep(0.01)"])
def test_an_interrupted_cell_is_shown(kernel, wait):
    code = f"%%profstubs\nmarked()\nprint(end='now', flush=True)\nwhile True: {wait}"
    assert kernel.run(code, "error", interrupt_at="now").kinds == ["error", "display_data"]
    assert kernel.last_names() == ["marked"]


@pytest.mark.parametrize(
    "body",
    [
        "%time marked()\nmarked()",
        "%%time\nmarked()\nmarked()",
        "%%capture\nmarked()\nmarked()",
        "marked()\nget_ipython().run_cell('')\nget_ipython().run_cell('pass')\nmarked()",
        "  marked()\n  marked()",
    ],
)
def test_other_magics_and_inner_cells_are_inside_it(kernel, body):
    kernel.run(f"%%profstubs --source functions\n{body}")
    assert kernel.last_names().count("slow") == 2


def test_auto_finds_the_cells_functions_and_not_the_kernels(kernel):
    kernel.run("""%%profstubs --auto -o run
def talk():
    print("hello", flush=True)
    slow()
for i in range(3): talk()
["the", "value"]""")
    found = Recorded("run")
    assert [found.parent(r).name for r in found.all("slow")] == ["talk"] * 3
    # Without the filter there are hundreds. A kernel's thread may still slip in a few.
    others = [name for name in found.names if name not in ("<module>", "talk", "slow", "gc")]
    assert len(others) < 10, others


def test_a_recording_is_replaced_only_when_asked(kernel):
    kernel.run("name = 'my run.profstubs'")
    for count in (1, 2, 3):
        cell = kernel.run(f"%%profstubs -o '{{name}}'\nfor i in range({count}): marked()")
    assert "Recorded in my run-3.profstubs, as my run.profstubs exists" in cell.printed
    names = [f"my run{number}.profstubs" for number in ("", "-2", "-3")]
    assert [len(ps.load(name).ranges()) for name in names] == [1, 2, 3]
    kernel.run("%%profstubs -o '{name}' --overwrite\npass")
    assert [len(ps.load(name).ranges()) for name in names] == [0, 2, 3]


def test_it_takes_the_options_of_run(kernel):
    kernel.run("%%profstubs --window marked:2-3 --functions *.slow\nfor i in range(5): marked()")
    assert kernel.last_names() == ["marked", "slow"] * 2
    [page] = kernel.run("%%profstubs?").reply["payload"]
    assert "--keep-last" in page["data"]["text/plain"]


@pytest.mark.parametrize(
    ("first_line", "cause"),
    [
        ("%%profstubs --atuo", "did you mean --auto"),
        ("%%profstubs --source gcc", "Did you mean 'gc'"),
        ("%%profstubs --duration soon", "--duration"),
        ("%%profstubs -o 'open", "No closing quotation"),
        ("%%profstubs -o ''", "name of a folder"),
        ("%%profstubs -o data --overwrite", "holds no recording"),
        ("%%profstubs -o data", "exists already"),
        ("%profstubs --auto", "two percent signs"),
    ],
)
def test_bad_input_gets_one_line_and_the_cell_is_not_run(kernel, first_line, cause):
    Path("data").mkdir()
    Path("data/mine").touch()
    cell = kernel.run(f"{first_line}\nos.mkdir('ran')", "error")
    assert cause in cell.printed and cell.printed.count("\n") == 1 and not cell.kinds
    assert sorted(map(str, Path().rglob("*"))) == ["data", "data/mine"]


def test_a_profile_may_span_cells_and_the_magic_leaves_it_alone(kernel):
    kernel.run("recording = ps.profile('run', auto=True).start()")
    kernel.run("marked()")
    assert "already recording" in kernel.run("%%profstubs\nmarked()", "error").printed
    kernel.run("await asyncio.sleep(0)\nmarked()")
    kernel.run("recording.stop()")
    found = Recorded("run")
    assert [found.parent(r).name for r in found.all("slow")] == ["marked"] * 2


def test_a_script_made_from_a_notebook_calls_it_with_the_text(kernel):
    kernel.run("get_ipython().run_cell_magic('profstubs', '', 'marked()'); marked()")
    assert kernel.last_names() == ["marked"]


def test_it_can_be_unloaded_and_loaded_again(kernel):
    kernel.run("%unload_ext profstubs")
    assert "not found" in kernel.run("%%profstubs\nmarked()", "error").printed
    kernel.run("%load_ext profstubs\n%reload_ext profstubs")
    assert kernel.run("%%profstubs\nmarked()").kinds == ["display_data"]


def test_in_the_terminal_it_ends_when_an_await_is_interrupted():
    done = python(
        """
        import asyncio, signal
        from IPython.core.interactiveshell import InteractiveShell

        shell = InteractiveShell.instance(user_ns={"asyncio": asyncio, "signal": signal})
        shell.run_cell("%load_ext profstubs")
        typed = "%%profstubs --auto -o run\\ndef work(): pass\\nwork()\\n"
        assert shell.check_complete(typed.rstrip())[0] == "incomplete"
        interrupt = "asyncio.get_running_loop().call_soon(signal.raise_signal, signal.SIGINT)\\n"
        result = shell.run_cell(typed + interrupt + "await asyncio.sleep(100)")
        print(type(result.error_in_exec).__name__, ps.enabled())
        """,
        env={"IPYTHONDIR": Path("ipython").absolute()},
    )
    assert done.stdout.endswith("KeyboardInterrupt False\n") and "work" in Recorded("run").names


def test_importing_profstubs_does_not_import_ipython():
    run(sys.executable, "-c", "import profstubs, sys; assert 'IPython' not in sys.modules")
