"""The manual's examples run, its links lead somewhere, and it lists every option."""

import re
import runpy
import shlex
import shutil

import pytest
import typer
from support import ROOT, run

from fitline.cli.app import app

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page):
    return re.findall(r"^```(\w+)\n(.*?)^```", page.read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL)


@pytest.fixture
def clone(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.parametrize(
    "page", [each for each in PAGES if {"sh", "python"} & dict(blocks(each)).keys()], ids=lambda page: page.name
)
def test_the_examples_run(clone, page):
    names = {}
    for language, text in blocks(page):
        if language == "python":
            exec(text, names)
        for line in text.splitlines() if language == "sh" else ():
            ran = run(*shlex.split(line, comments=True)[1:])
            assert ran.code == 0, (line, ran.err)


def test_the_readme_shows_real_output(clone):
    shown = dict(blocks(ROOT / "README.md"))
    printed = run(*shlex.split(shown["console"].splitlines()[-1])[1:]).out
    # The search runs in float32, so the last digits of a long number depend on the processor.
    long_number = re.compile(r"(?<=\d{5})\d")
    assert all(long_number.sub("0", piece) in long_number.sub("0", printed) for piece in shown["text"].split("...\n"))


def test_the_example_is_what_its_script_writes(clone):
    runpy.run_path("examples/make_houses.py")
    assert (clone / "examples" / "houses.csv").read_text() == (ROOT / "examples" / "houses.csv").read_text()


def test_the_mlx_example_finds_its_slopes(clone):
    pytest.importorskip("mlx.core")
    assert runpy.run_path("examples/mlx_arrays.py")["estimator"].coef_ == pytest.approx([1, -2, 0.5], abs=0.02)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\(([^)#]+)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        assert (page.parent / path).exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", (page.parent / path).read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]


def test_every_option_is_in_the_manual():
    manual = (ROOT / "docs" / "command-line.md").read_text(encoding="utf-8")
    options = {
        name
        for command in typer.main.get_command(app).commands.values()
        for each in command.params
        for name in each.opts
    }
    assert len(options) > 35
    assert [name for name in options if name.startswith("--") and name not in manual] == []
