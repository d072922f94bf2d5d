"""The report holds the whole result, stays small, and is safe to open."""

import html
import json
import os
import re
import shutil
import subprocess
import threading
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

import numpy as np
import pytest
from plotted import drawn
from support import HOUSES, run

import fitline
from fitline.model.result import Fitted
from fitline.render import wording
from fitline.render.report import fragment, page
from fitline.terms.terms import LeftOut

MARKUP = '<img class="planted" src="planted.png">'
NAMES = (MARKUP, r"_$\alpha$ {{ 1 }}", "ราคา 가격", "W" * 150)
TARGET = '</title><i class="planted">y'


def text_of(document: str) -> str:
    return html.unescape(re.sub(r"<style>.*?</style>|<[^>]*>", "", document, flags=re.DOTALL))


def part(document: str, name: str) -> str:
    found = re.search(rf'<(\w+) id="{name}".*?</\1>', document, flags=re.DOTALL)
    assert found, name
    return found[0]


@pytest.fixture(scope="module")
def fitted() -> Fitted:
    """Awkward names, a curve, an outlier, a dropped row and a column that is left out."""
    random = np.random.default_rng(0)
    a, b, c, noise = random.normal(size=(4, 200))
    y = 2 * a + a**2 + b + noise
    y[41] += 25
    c[7] = np.nan
    levels = [f"</text>{MARKUP}", "plain"] * 100
    columns = dict(zip(NAMES, (a, b, levels, c), strict=True))
    return fitline.fit(columns | {"bell\a": np.ones(200), TARGET: y})._fitted


@pytest.fixture(scope="module")
def document(fitted: Fitted) -> str:
    return page(fitted)


def test_the_findings_come_first_and_the_result_is_all_there(fitted: Fitted, document: str) -> None:
    sections = re.findall(r'<section id="(\w+)"', document)
    assert " ".join(sections[:6]) == "accuracy effects fit verdict errors checks"
    assert " ".join(sections[6:]) == "equation coefficients importance features reading"
    result = fitted.result
    assert f"{result.metrics['cross_validated'].r2:.1%} of the variation" in text_of(part(document, "accuracy"))
    assert wording.verdict(result) in text_of(part(document, "accuracy"))
    assert wording.verdict(result) in text_of(part(document, "verdict"))
    for each in result.coefficients:
        assert f"{each.term}{each.estimate:.6g}" in text_of(part(document, "coefficients"))
    for each in result.importance:
        assert f"{each.column}{each.r2_loss:.4f}" in text_of(part(document, "importance"))
    assert "dropped 1" in text_of(part(document, "reading"))
    assert r"bell\x07" in text_of(part(document, "reading"))
    assert "\a" not in document


def test_a_product_is_reported_by_its_average_effect_and_large_numbers_have_separators() -> None:
    random = np.random.default_rng(0)
    bmi, smokes = random.uniform(20, 40, 200), np.arange(200) % 4 == 0
    y = 150_000 + smokes * (1500 * bmi - 20_000) + random.normal(0, 3000, 200)
    data = {"bmi2024": bmi, "smoker": np.where(smokes, "yes", "no"), "y": y}
    fitted = fitline.fit(data, add=["bmi2024*smoker"], checks=False)._fitted
    gap = np.polyval(np.polyfit(bmi[smokes], y[smokes], 1) - np.polyfit(bmi[~smokes], y[~smokes], 1), bmi.mean())
    document = page(replace(fitted, sample=None))
    assert f"smoker=yes, against no{gap:+,.0f}" in text_of(part(document, "effects"))
    assert "bmi2024 × smoker (p <0.0001)" in text_of(part(document, "effects"))
    assert "Expect larger misses" in part(document, "accuracy")
    cells = re.sub(r"<style>.*?</style>|<[^>]*>", " ", document, flags=re.DOTALL)
    assert re.findall(r"(?<![\w.])\d{4,}", cells) == []
    assert "× bmi2024" in part(document, "equation")


def test_an_auto_model_shows_its_shapes_what_is_in_doubt_and_a_learning_curve(tmp_path: Path) -> None:
    random = np.random.default_rng(0)
    a, b, c, noise = random.normal(size=(4, 300))
    data = {"a": a, "twin": a + 0.3 * b, "c": c, "y": 2 * a + 3 * b + c**2 + 0.3 * noise}
    fitline.fit(data, auto=True, checks=False).save(tmp_path / "model.json")
    model = fitline.load(tmp_path / "model.json")
    model.report(tmp_path / "report.html", rows=data)
    document = (tmp_path / "report.html").read_text(encoding="utf-8")
    shown = text_of(part(document, "effects"))
    assert all(each.shape in shown for each in model.result.auto.effects)
    assert "Each of twin and a correlates above 0.9" in shown
    assert 'id="equation"' not in document
    assert 0.25 < drawn(model.plot("learning", rows=data), "trend")[1][-1] < 0.6


def test_findings_stand_beside_their_plots(fitted: Fitted, document: str) -> None:
    for finding in fitted.result.checks:
        shown = text_of(part(document, f"check-{finding.name}")).replace("`", "")
        assert finding.message in shown
        assert finding.advice.replace("`", "") in shown
        assert str(finding.evidence.get("test", "")).lower() in shown.lower()
    assert 'id="plot-residuals"' in part(document, "check-linearity")
    assert ">42</text>" in part(document, "check-outliers")
    assert part(document, "plot-residuals").count("<use ") == 199


def test_the_same_model_gives_the_same_page_with_sound_ids(fitted: Fitted, document: str) -> None:
    assert page(fitted) == document
    ids = re.findall(r'<[^>]* id="([^"]*)"', document)
    assert len(ids) == len(set(ids))
    assert set(re.findall(r'(?:href="|url\()#([\w-]+)', document)) <= set(ids)


def test_a_loaded_model_shows_what_needs_no_rows(tmp_path: Path) -> None:
    x = np.linspace(0, 3, 80)
    data = {"x": x, "y": x**2 + np.random.default_rng(0).normal(0, 0.1, 80)}
    fitline.fit(data, degree="auto", solver="gd").save(tmp_path / "model.json")
    fitline.load(tmp_path / "model.json").report(tmp_path / "report.html")
    document = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert re.findall(r'id="plot-(\w+)"', document) == ["effects", "importance", "degrees", "cost"]
    assert "2 (chosen)" in part(document, "degrees")
    assert "rows=" in part(document, "fit")


def test_show_writes_the_report_of_a_saved_model_and_never_over_an_input(tmp_path: Path) -> None:
    model, rows, report = tmp_path / "model.json", tmp_path / "rows.csv", tmp_path / "report.html"
    shutil.copy(Path(__file__).parent / "fixtures" / "format-1-houses.json", model)
    shutil.copy(HOUSES, rows)
    assert run("show", model, "--report", report).code == 0
    assert "--rows FILE" in part(report.read_text(encoding="utf-8"), "fit")
    assert run("show", model, "--report", report, "--rows", rows, "--separator", ",").code == 0
    assert 'id="plot-fit"' in report.read_text(encoding="utf-8")
    for arguments, message in (
        (("--report", model), "it is an input"),
        (("--report", rows, "--rows", rows), "it is an input"),
        (("--rows", rows), "only with --report"),
        (("--report", report, "--separator", ","), "only with --rows"),
    ):
        assert message in run("show", model, *arguments).err


@pytest.mark.parametrize("target", [[3.0, 5.5], [4.0, 4.0]])
def test_a_fit_with_nothing_to_spare_has_a_report(target: list[float]) -> None:
    shown = text_of(page(fitline.fit({"x": [1.0, 2.0], "y": target}, checks=False)._fitted))
    assert "were not checked" in shown
    assert "The fit is exact" in shown
    assert not re.search(r"\b(nan|None|inf)\b", shown)


def test_the_page_stays_small_at_any_size() -> None:
    random = np.random.default_rng(0)
    X = random.normal(size=(40_000, 14))
    fitted = fitline.fit(X, X.sum(axis=1) + random.standard_t(1.5, len(X)))._fitted
    result, name = fitted.result, "<&>" * 300
    huge = replace(
        result,
        coefficients=(result.coefficients[1]._replace(term=name),) * 10_000,
        importance=(result.importance[0]._replace(column=name),) * 10_000,
        left_out=(LeftOut(name, name * 5),) * 10_000,
        history=(1.0,) * 1_000_000,
    )
    document = page(replace(fitted, result=huge))
    assert len(document.encode()) < 2_000_000
    assert "1,200 of 40,000 rows" in document
    assert "9,800 more terms" in document


def test_the_notebook_view_has_no_plots_and_styles_only_itself(fitted: Fitted) -> None:
    view = fragment(fitted.result)
    assert not re.search("<svg|<script|<img|<html", view)
    assert all(name in text_of(view) for name in NAMES)
    style = re.sub(r"/\*.*?\*/|@media[^{]*{", "", view.split("<style>")[1].split("</style>")[0])
    selectors = [each.strip() for group in re.findall(r"([^{}]+){", style) for each in group.split(",")]
    assert selectors
    assert all(selector.startswith(".fitline") for selector in selectors)


# Chromium's window cannot be as narrow as a phone, so the report is measured in a frame.
_PROBE = """<!DOCTYPE html><pre></pre><script>
function measure(frame) {
  const page = frame.contentDocument, width = page.documentElement.clientWidth;
  const boxes = [page.documentElement, ...page.querySelectorAll(".fl-table")];
  document.querySelector("pre").textContent = JSON.stringify({
    requests: frame.contentWindow.performance.getEntriesByType("resource").map(each => each.name),
    overflow: Math.max(...boxes.map(each => each.scrollWidth - each.clientWidth)),
    markup: page.querySelectorAll(".planted, script").length,
    width: width,
    text: page.body.innerText,
    drawn: [...page.querySelectorAll("svg text")].map(each => each.textContent),
  });
}
</script><iframe src="report.html" onload="measure(this)" style="width:375px;height:700px;border:0"></iframe>"""
_FLAGS = (
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--hide-scrollbars",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    *["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0),
)


@pytest.fixture
def on_a_phone(tmp_path: Path) -> Iterator[Callable[[str], Any]]:
    chromium = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if chromium is None:
        pytest.skip("Chromium is not on PATH.")
    server = ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=str(tmp_path)))
    threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()

    def measured(document: str) -> Any:
        # The page's own policy would block a request, and so hide it.
        document = re.sub('<meta http-equiv="Content-Security-Policy"[^>]*>', "", document)
        (tmp_path / "report.html").write_text(document, encoding="utf-8")
        (tmp_path / "probe.html").write_text(_PROBE, encoding="utf-8")
        address = f"http://127.0.0.1:{server.server_port}/probe.html"
        command = [chromium, *_FLAGS, f"--user-data-dir={tmp_path / 'profile'}", "--dump-dom", address]
        output = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=90, check=True).stdout
        return json.loads(html.unescape(output.split("<pre>")[1].split("</pre>")[0]))

    yield measured
    server.shutdown()
    server.server_close()


def test_a_browser_finds_no_request_overflow_or_markup(document: str, on_a_phone: Callable[[str], Any]) -> None:
    seen = on_a_phone(document)
    assert (seen["width"], seen["requests"], seen["overflow"], seen["markup"]) == (375, [], 0, 0)
    assert all(name in seen["text"] for name in (*NAMES, TARGET))
    assert {*NAMES[1:3], TARGET} <= set(seen["drawn"])


def test_the_browser_would_find_each_fault(document: str, on_a_phone: Callable[[str], Any]) -> None:
    seen = on_a_phone(document.replace("</main>", f'{MARKUP}<p style="width:500px">wide</p></main>'))
    assert [address.rsplit("/", 1)[1] for address in seen["requests"]] == ["planted.png"]
    assert seen["overflow"] > 0
    assert seen["markup"] == 1
