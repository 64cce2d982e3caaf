"""The page in headless Chromium."""

import os
import re
import shutil
from functools import cache

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import sync_playwright

from unspur import audit, compare, explain, scan
from unspur._render.layout import in_a_frame
from unspur._render.page import as_html

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
MARKUP = '<i class="mine">a</i> & {{ 1 }}'
LONG = "総合医療センター_" + "W" * 120
KINDS = ["comparison", "log loss", "regression", "many levels", "many classes", "markup"]


@cache
def summary_of(kind):
    rng = np.random.default_rng(0)
    y = rng.integers(0, 2, 600)
    z = np.where(rng.random(600) < 0.85, y, 1 - y)
    X = pd.DataFrame({"signal": y + rng.normal(size=600), LONG: z + rng.normal(0, 0.3, 600)})
    p = 1 / (1 + np.exp(1 - X.sum(axis=1).to_numpy()))
    many = rng.integers(0, 20, 600)
    if kind == "comparison":
        report = compare(X, y, nuisance=z, estimator="linear", random_state=0)
    elif kind == "log loss":
        report = audit(y, p, nuisance=z, metric="neg_log_loss")
    elif kind == "regression":
        report = audit(1e5 * X.signal, 1e6 * X[LONG], nuisance=X[LONG])
    elif kind == "many levels":
        report = audit(y, p, nuisance=pd.Series([f"{LONG}{at}" for at in many + 3 * y], name=LONG), X=X)
    elif kind == "many classes":
        names = np.array([f"{LONG}{at}" for at in range(20)])
        report = audit(names[many], names[many * y], nuisance=names[rng.integers(0, 8, 600)])
    else:
        names = np.array([MARKUP, "z"])
        label, nuisance = pd.Series(names[y], name=MARKUP), pd.Series(names[z], name=MARKUP)
        report = audit(label, p, nuisance=nuisance, X=X.rename(columns={LONG: MARKUP}))
    return report.to_dict()


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    if chromium is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium is not on PATH")
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=chromium, args=QUIET) as it,
    ):
        yield it


@pytest.fixture(scope="module")
def tab(browser):
    with browser.new_context(offline=True) as context:
        yield context.new_page()


@pytest.fixture
def page(tab):
    tab.set_viewport_size({"width": 1280, "height": 720})
    return tab


def test_the_page_asks_for_nothing_but_itself(page, tmp_path):
    path = tmp_path / "report.html"
    path.write_text(as_html(summary_of("comparison")), encoding="utf-8")
    requests, complaints = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: complaints.append(message.text))  # blocked loads, and bad SVG
    page.goto(path.as_uri())
    assert (requests, complaints) == ([path.as_uri()], [])
    assert page.locator("script").count() == 0
    assert page.locator("h1").inner_text() == summary_of("comparison")["verdict"]["headline"]


@pytest.mark.parametrize("kind", KINDS)
def test_a_phone_needs_no_sideways_scrolling_and_can_read_the_charts(page, kind):
    page.set_viewport_size({"width": 375, "height": 700})
    page.set_content(as_html(summary_of(kind)))
    assert page.evaluate("document.documentElement.scrollWidth") == 375
    boxes = page.locator("svg text").evaluate_all(
        "all => all.map(one => one.getBoundingClientRect().toJSON())"
    )
    assert len(boxes) > 10
    assert all(box["left"] >= 0 and box["right"] <= 375 and box["height"] >= 12 for box in boxes)


def test_the_other_pages_fit_a_phone_and_keep_names_as_text(page, clinic):
    X, y = clinic(600)
    X = X.rename(columns={"marker": MARKUP, "scanner": LONG}).assign(
        ward=np.array([MARKUP, LONG])[np.arange(600) % 2]
    )
    report = compare(X, y, nuisance="site", across="ward", estimator="linear", cv=2)
    page.set_viewport_size({"width": 375, "height": 700})
    for result in (report, scan(X, y, estimator="linear"), explain(report.models["NuRD"], X, y)):
        page.set_content(result.to_html())
        assert page.evaluate("document.documentElement.scrollWidth") == 375
        assert page.locator("i, .mine, script").count() == 0
        assert MARKUP in page.locator(".dots").first.inner_text()


def test_lines_are_told_apart_without_colour(page):
    page.set_content(as_html(summary_of("comparison")))
    lines = page.locator("#shift g:not(.reference) > polyline.line")
    dashes = lines.evaluate_all("all => all.map(one => getComputedStyle(one).strokeDasharray)")
    markers = page.locator("#shift .label .marker").evaluate_all("all => all.map(one => one.outerHTML)")
    names = [model["name"] for model in summary_of("comparison")["comparison"]["models"]]
    assert len(set(dashes)) == len(set(markers)) == len(names)
    assert page.locator("#shift .name").all_text_contents() == ["no features", *names]


def test_markup_in_names_stays_text(page):
    page.set_content(as_html(summary_of("markup")))
    assert page.locator("i, .mine").count() == 0
    for part in ("header", "#cells", ".carriers"):
        assert MARKUP in page.locator(part).inner_text()


def test_it_prints_on_a_few_pages(page):
    page.set_content(as_html(summary_of("comparison")))
    assert 1 <= len(re.findall(rb"/Type /Page\b", page.pdf(format="A4"))) <= 5


def test_no_style_crosses_between_the_page_and_a_notebook(page):
    notebook = "<style>h1 { font-style: italic !important; font-size: 9px }</style><h1>Mine</h1>"
    page.set_content(notebook + in_a_frame(as_html(summary_of("markup"))))
    style = "one => [getComputedStyle(one).fontStyle, getComputedStyle(one).letterSpacing]"
    assert page.locator("h1").evaluate(style) == ["italic", "normal"]
    slant, spacing = page.frame_locator("iframe").locator("h1").evaluate(style)
    assert slant == "normal" != spacing
