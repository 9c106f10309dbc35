"""The manual's examples run, and what it lists agrees with the code."""

import ast
import os
import re
import sys
from pathlib import Path

import pytest

import profstubs
from profstubs.trace.write.arrow import SCHEMA
from support import ROOT, cli, free_port, pages, run, script, started, tools, wait_until

DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", *sorted(DOCS.glob("*.md"))]
WITH_EXAMPLES = [page for page in PAGES if re.search("```(python|console)", page.read_text())]


def read(page):
    return (DOCS / f"{page}.md").read_text()


@pytest.mark.parametrize("page", WITH_EXAMPLES, ids=lambda page: page.name)
def test_the_examples_run(page):
    programs = [Path(sys.executable).parent]
    if page.name == "backends.md":
        pytest.importorskip("pyopencl")
        programs.append(Path(tools.nsys_command("out")[0]).parent)
    elif page.name == "devices.md":
        pytest.importorskip("pyopencl")
    elif page.name in ("pytorch.md", "recipes.md"):
        pytest.importorskip("torch")
    Path("examples").symlink_to(ROOT / "examples")
    site = Path("site").absolute()
    environment = {
        "PATH": os.pathsep.join([*map(str, programs), os.environ["PATH"]]),
        # `pip install` goes into a folder of this test's. To pip, 0 here means no isolation.
        "PIP_TARGET": site,
        "PIP_NO_DEPS": 1,
        "PIP_NO_BUILD_ISOLATION": 0,
        "PIP_NO_INDEX": 1,
        "PYTHONPATH": os.pathsep.join(filter(None, [str(site), os.getenv("PYTHONPATH")])),
        "GLOO_SOCKET_IFNAME": "lo",
        "PET_MASTER_PORT": free_port(),
    }
    assert pages.run_examples(page, environment) > 0


def save_recipe(file):
    [body] = re.findall(rf"file={file}\n(.*?)^```", read("recipes"), re.MULTILINE | re.DOTALL)
    Path(file).write_text(body)


def test_the_recipe_for_a_hang_names_the_open_range():
    save_recipe("hang.py")
    [shown] = re.findall(r"^  (checkout.*, open for) ", read("recipes"), re.MULTILINE)
    with started(sys.executable, "-m", "profstubs", "run", "-o", "hang", "hang.py") as command:
        try:
            wait_until(lambda: "take lock" in cli("report", "hang", status=None).stdout)
            assert shown in cli("report", "hang").stdout
        finally:
            command.terminate()  # It passes the signal on to the program, which a kill would not.
            command.wait()


def test_the_recipe_for_ci_fails_on_a_slowdown():
    save_recipe("compare.sh")
    for checkout, seconds in (("base", 0.02), ("change", 0.3)):
        Path(checkout).mkdir()
        bench = f"""
            import time
            with ps.annotate("compress"):
                time.sleep({seconds})
        """
        script(bench, f"{checkout}/bench.py")
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    done = run("sh", "compare.sh", "base", "change", env={"PATH": path}, status=3)
    assert "above 10%. Slower: compress" in done.stderr
    assert "compress" in Path("diff.html").read_text()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w-]", "", h.lower().replace(" ", "-")) for h in headings]


def test_the_readme_lists_every_page():
    listed = set(re.findall(r"^\| \[.*\]\(docs/(.*\.md)\)", PAGES[0].read_text(), re.MULTILINE))
    assert {page.name for page in PAGES[1:]} - listed == {"log-format-1.md"}


@pytest.mark.parametrize(
    "command", ["run", "attach", "snapshot", "report", "diff", "export", "doctor"]
)
def test_every_option_is_documented(command):
    manual = read("command-line")
    options = set(re.findall(r"--[a-z-]+", cli(command, "--help").stdout)) - {"--help"}
    assert options and [option for option in options if option not in manual] == []


def test_the_documented_schema_is_the_real_one():
    rows = re.findall(r"^\| `(\w+)` \| (int64|string|double|list of int64) ", read("exports"), re.M)
    spelled = {"large_string": "string", "list<item: int64>": "list of int64"}
    assert rows == [(field.name, spelled.get(str(field.type), str(field.type))) for field in SCHEMA]


def test_plugins_use_public_names_only():
    """import-linter keeps them out of the modules; this keeps them to the package's public list."""
    for file in ROOT.glob("plugins/*/profstubs_*/*.p[xy]*"):
        source = file.read_text()
        used = set(re.findall(r"\bprofstubs\.(\w+)", source))
        if file.suffix != ".py":
            source = "\n".join(re.findall(r"^from profstubs import .*", source, re.MULTILINE))
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.ImportFrom) and node.module == "profstubs":
                used |= {alias.name for alias in node.names}
        assert used <= set(profstubs.__all__), file
