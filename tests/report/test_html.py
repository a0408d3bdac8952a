import pytest

from drillyard.report import files, html
from drillyard.report.trend import trends
from support import made

MARKUP = '</text></title><img src=x onerror="alert(1)">$\\frac{$ {{7*7}} 注文'
SECTIONS = ["timeline", "findings", "stories", "states", "matrix", "plan", "boundary"]


@pytest.fixture
def report(tmp_path, visit):
    def open_report(run):
        files.write(tmp_path / "report.html", run.result, {run.result.run_id: run.history})
        return visit(tmp_path / "report.html")

    return open_report


def scrolls_sideways(page):
    return page.evaluate("document.documentElement.scrollWidth > innerWidth")


def test_a_failure_reads_from_the_verdict_down(report):
    page = report(made.run("fail"))
    assert [section.get_attribute("id") for section in page.locator("section").all()] == SECTIONS
    header = page.inner_text("header")
    assert "lost-reply on shop failed" in header
    assert "none is charged twice" in header
    assert "Cleanup is confirmed" in header
    assert {"baseline", "lose-replies", "Job latency", "Probe queue", "▲ recovered"} <= set(
        page.locator("#timeline .wide text").all_text_contents()
    )
    assert page.locator("#findings .kind").all_inner_texts() == ["duplicate effect", "missing effect"]
    first = page.locator("#findings article").first.inner_text()
    assert made.TWICE in first
    assert "Consider an idempotency key" in first
    assert "drillyard run lost-reply.yaml --seed 7" in first
    assert page.locator(".story summary code").all_inner_texts() == [made.TWICE, made.LOST]
    assert "■ 1 stuck: timed out" in page.locator("#states .wide text").all_text_contents()
    assert "all of the traffic on link bank" in page.inner_text("#plan")
    assert "not a guarantee of uptime" in page.inner_text("#boundary")


def test_it_suits_a_phone_the_dark_and_paper(report):
    page = report(made.run("fail"))

    def colours():
        return page.evaluate(
            "[getComputedStyle(document.body).backgroundColor, getComputedStyle(document.querySelector('text')).fill]"
        )

    light = colours()
    page.emulate_media(color_scheme="dark")
    assert all(dark != it for dark, it in zip(colours(), light, strict=True))
    page.emulate_media(media="print")
    assert colours() == light
    assert page.locator("#states details table").evaluate("table => table.checkVisibility()")

    page.emulate_media(media="screen")
    page.set_viewport_size({"width": 360, "height": 700})
    assert not scrolls_sideways(page)
    assert page.locator("#timeline .narrow text", has_text="Job latency").bounding_box()["height"] >= 10
    ids = page.evaluate("[...document.querySelectorAll('[id]')].map(element => element.id)")
    assert len(ids) == len(set(ids))


@pytest.mark.parametrize(
    ("ending", "headline", "section", "text"),
    [
        ("pass", "passed", "#findings", "None: this run found no harm."),
        ("inconclusive", "was inconclusive", "#boundary", "does not show that any fault acted"),
        ("interrupted", "passed", "#plan", "ended early because Drillyard was interrupted"),
        ("stopped", "was stopped", "#timeline .wide", "■ stopped"),
    ],
)
def test_other_endings(report, ending, headline, section, text):
    page = report(made.run(ending, steps=False))
    assert headline in page.inner_text("h1")
    assert text in page.text_content(section)
    assert page.inner_text("#matrix td[data-label=traceable]") == "not tested"


def test_a_run_that_was_refused_or_left_a_fault(report):
    opened = made.run("pass").records[0]
    closed = made.r.Closed(at=opened.at + 1, why="refused", detail="no such target", leftovers=["a paused bank"])
    page = report(made.of([opened.model_copy(update={"target": None}), closed]))
    assert "was refused: no such target" in page.inner_text("h1")
    assert "a paused bank" in page.inner_text(".alarm")


def test_a_suite_has_a_row_and_a_timeline_for_each_drill(tmp_path, visit):
    result, runs = made.suite("pass", "fail", steps=False)
    files.write(tmp_path / "suite.html", result, {run_id: run.history for run_id, run in runs.items()})
    page = visit(tmp_path / "suite.html")
    assert page.locator("#matrix td[data-label='no duplicates']").all_inner_texts() == ["✓ pass", "✗ fail"]
    assert page.locator("#timeline .wide svg").count() == 2
    assert all("case-2" in title for title in page.locator("#findings h3").all_inner_texts())
    assert "case-2" in page.inner_text(page.locator("#matrix a").last.get_attribute("href"))


def test_markup_stays_text(report):
    page = report(made.run("fail", name=MARKUP, text=MARKUP))
    assert page.locator("img, script").count() == 0
    assert page.title().startswith(MARKUP)
    for place in ("h1", "#timeline tbody", "#stories", "#plan"):
        assert MARKUP in page.locator(place).first.inner_text()
    assert any(text.startswith("</text></title><img") for text in page.locator("svg text").all_text_contents())
    page.set_viewport_size({"width": 360, "height": 700})
    assert not scrolls_sideways(page)


def test_a_trend(tmp_path, visit):
    runs = [made.run(ending, run_id=f"r{day}", day=day) for day, ending in enumerate(["pass", "fail", "inconclusive"])]
    (tmp_path / "trend.html").write_text(html.trend_page(trends([run.result for run in runs])), encoding="utf-8")
    page = visit(tmp_path / "trend.html")
    assert page.inner_text("h1") == "lost-reply on shop: 1 of 3 runs passed"
    assert "duplicate charge: found in 1 run, starting with run r1" in page.inner_text("ul")
    assert page.locator(".wide svg").is_visible()
