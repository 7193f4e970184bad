import re
import shutil

import pytest
from playwright.sync_api import sync_playwright

CHROMIUM = (
    shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
)
CHROMIUM_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-sync",
    "--disable-background-networking",
    "--disable-component-update",
]

pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="needs Chromium")


@pytest.fixture
def open_report():
    """Open a report, and fail on any error, dialog or request."""
    problems = []
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=CHROMIUM, args=CHROMIUM_FLAGS).new_page()
        page.on(
            "console", lambda event: problems.append(event.text) if event.type == "error" else None
        )
        page.on("pageerror", lambda event: problems.append(event.message))
        page.on("dialog", lambda event: (problems.append(event.message), event.dismiss()))
        page.on(
            "request",
            lambda event: None if event.url.endswith("report.html") else problems.append(event.url),
        )

        def open_report(directory):
            page.goto((directory / "report.html").as_uri(), wait_until="networkidle")
            return page

        yield open_report
    assert problems == []


@pytest.mark.parametrize("width", [390, 1280])
def test_report_loads_every_figure_offline_within_the_viewport(open_report, workspace, width):
    page = open_report(workspace / "data/08_reporting")
    page.set_viewport_size({"width": width, "height": 800})
    assert page.inner_text(".lead").startswith("Of 2 drugs, cytarabine (63878) can be predicted")
    assert "quick look" in page.inner_text(".alert")
    assert page.locator(".summary .next").bounding_box()["y"] < 400
    assert "Both controls passed" in page.inner_text("main")
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    assert page.locator("details:not([open])").count() == 0
    assert (
        page.evaluate("[...document.images].filter(node => node.naturalWidth > 0).length")
        == page.locator("figure").count()
        >= 18
    )
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    overflowing = (
        "[...document.querySelectorAll('.table')]"
        ".filter(node => node.scrollWidth > node.clientWidth)"
    )
    assert page.evaluate(f"{overflowing}.map(node => node.innerText.slice(0, 60))") == []


def test_report_prints_to_pdf(open_report, assessed):
    assert open_report(assessed[0]).pdf().count(b"/Type /Page\n") >= 4


def test_images_has_three_formats_per_figure(workspace):
    files = list((workspace / "data/08_reporting/images").iterdir())
    assert len(files) == 3 * len({file.stem for file in files}) >= 54
    assert all(file.read_bytes().startswith(b"\x89PNG") for file in files if file.suffix == ".png")


def test_outcome_table_sorts_filters_and_escapes_markup(open_report, assessed):
    page = open_report(assessed[0])
    names = page.locator("input + .table tbody tr:visible td:first-child")
    assert names.all_inner_texts() == ["<script>alert(1)</script>", "=../${oc.env:HOME}"]
    for best_index in (0, 1):
        page.press("button:has-text('Genes alone')", "Enter")
        assert names.all_inner_texts()[best_index] == "<script>alert(1)</script>"
    page.fill("input[type=search]", "home} ")
    assert names.count() == 1
    assert "&lt;script&gt;" in (assessed[0] / "images/p_values_by_drug.svg").read_text()


def test_a_mailed_report_downloads_its_figures(open_report, assessed, tmp_path):
    shutil.copy(assessed[0] / "report.html", tmp_path)
    page, contents = open_report(tmp_path), {}
    for extension in ("svg", "png", "csv"):
        with page.expect_download() as event:
            page.click(f"figure button:text('{extension.upper()}')")
        contents[event.value.suggested_filename] = event.value.path().read_bytes()
    svg, png, csv = contents
    assert contents[png].startswith(b"\x89PNG")
    for name in (svg, csv):
        assert contents[name] == (assessed[0] / "images" / name).read_bytes()
    assert b"alert(1)" in contents[svg]  # a figure names its outcome


def test_links_and_figures_work_in_the_sandboxed_frame_of_mlflow(open_report, assessed):
    page = open_report(assessed[0])
    page.goto("about:blank")
    page.set_content("<iframe sandbox=allow-scripts width=900 height=600></iframe>")
    html = (assessed[0] / "report.html").read_text("utf-8")
    page.eval_on_selector("iframe", "(frame, html) => { frame.srcdoc = html }", html)
    frame = page.frame_locator("iframe")
    for _ in range(2):  # the second click does not change the address
        frame.locator(".outcome summary").first.click()
        assert frame.locator(".outcome").first.get_attribute("open") is None
        frame.locator("td a").first.click()
        assert frame.locator(".outcome").first.get_attribute("open") == ""
    frame.locator("figure button:text('CSV')").first.click()
    assert frame.locator("textarea").input_value().startswith("observed,predicted")
    targets = frame.locator("a").evaluate_all(
        "links => links.map(link => document.getElementById(link.getAttribute('href').slice(1)))"
    )
    assert None not in targets


def test_methods_state_only_what_ran(open_report, assessed):
    methods = open_report(assessed[0]).inner_text("#methods + blockquote")
    for fact in (
        "30 samples and 60 genes",
        "Each of 2 outcomes",
        "3-fold",
        "up to 39 permutations",
    ):
        assert fact in methods
    assert not re.search("AUC|C-index|covariate|audited|group|cut-off| or ", methods)
