"""The dashboard on a database of made runs."""

import http.server
import threading

import httpx
import pytest

from drillyard.records.requests import NO_REGRESSION
from support import made
from support.dashboard import Dashboard, apart, check_looks, new_database, store_runs
from support.yard import Yard

MARKUP = '</title><img src=x onerror="alert(1)">{{7*7}} & #?/ 注文'
TOKEN = "a-token-of-twenty-two"


@pytest.fixture(scope="module")
def served(postgres, tmp_path_factory):
    dsn = apart(new_database(postgres))
    runs = [
        made.run("pass", run_id="good", labels={"commit": "a1"}),
        made.run("fail", run_id="ci/7:bad", day=1, labels={"commit": "b2"}),
        made.run("fail", run_id="odd", name=MARKUP, text=MARKUP, labels={"note": MARKUP}),
        made.run("pass", run_id="quick", name="gated", labels=NO_REGRESSION),
        made.run("pass", run_id="slower", name="gated", delay=0.9, day=1, labels=NO_REGRESSION),
    ]
    apart(store_runs(dsn, *runs))
    yard = Yard(tmp_path_factory.mktemp("home"))
    yard.env["DRILLYARD_DATABASE_URL"] = dsn
    with Dashboard(yard) as dashboard:
        dashboard.yard = yard
        yield dashboard


def listed(tab):
    return tab.locator(".runs tbody th a").all_inner_texts()


def test_runs_are_listed_with_their_reasons_and_filtered_by_keyboard(served, tab):
    tab.goto(served.url)
    tab.get_by_text("worse than the last passing run, quick").wait_for()
    assert listed(tab) == ["slower", "quick", "odd", "ci/7:bad", "good"]
    assert "✗ fail" in (row := tab.locator("tr", has_text="ci/7:bad").inner_text()) and "uplicate" in row
    check_looks(tab, "runs")

    tab.get_by_label("Label").press_sequentially("commit=a1")
    tab.keyboard.press("Enter")
    tab.wait_for_url("**/*label=commit*")
    assert listed(tab) == ["good"]
    for verdict, runs in {"fail": ["slower", "odd", "ci/7:bad"], "pass": ["quick", "good"], "refused": []}.items():
        tab.goto(f"{served.url}/?verdict={verdict}")
        assert listed(tab) == runs
    assert "No run matches" in tab.inner_text("main")


def test_a_run_leads_to_its_job_its_trend_and_its_comparison(served, tab):
    tab.goto(served.url)
    tab.get_by_role("link", name="ci/7:bad").click()
    tab.locator("#timeline .wide svg").wait_for()
    check_looks(tab, "run")
    tab.get_by_role("link", name=f"Open job {made.TWICE}").click()
    assert "again" in tab.inner_text(".sequence .retry") and "happened again" in tab.inner_text(".sequence .harm")
    tab.go_back()
    tab.get_by_role("link", name="Compare with the previous run").click()
    tab.get_by_text("new since run good").first.wait_for()
    check_looks(tab, "compare")
    tab.go_back()
    tab.get_by_role("link", name="Trend").click()
    tab.get_by_text("lost-reply on shop: 1 of 2 runs passed").wait_for()
    check_looks(tab, "trend")
    tab.goto(f"{served.url}/runs/latest")
    tab.get_by_role("heading", name="worse than the last passing run").wait_for()
    assert tab.url.endswith("/runs/slower")


def test_users_text_stays_text(served, tab):
    tab.goto(served.url)
    trend = tab.get_by_role("link", name=MARKUP).get_attribute("href")
    pages = {"/": ".runs", "/runs/odd": "#plan", f"/runs/odd/jobs/{made.TWICE}": ".sequence", trend: "section"}
    for path, place in {**pages, "/runs/<img src=x>": "#problem"}.items():
        tab.goto(served.url + path)
        assert "<img src=x" in tab.inner_text(place)
        assert tab.locator("img").count() == 0


@pytest.mark.parametrize(
    ("path", "said"),
    [
        ("/runs/nope", "no run nope"),
        ("/runs/good/jobs/nope", "has no job nope"),
        ("/runs/a%00b", "rejected"),
        ("/?label=commit", "KEY=VALUE"),
        ("/?before=soon", "not a time"),
        ("/compare?after=good", "no previous"),
        ("/trend?drill=nope", "No finished run"),
        ("/static/..%2Fserver.py", "no such page"),
    ],
)
def test_a_mistaken_address_says_what_is_wrong(served, tab, path, said):
    tab.goto(served.url + path)
    tab.get_by_text(said).wait_for()


def test_another_site_can_neither_read_it_nor_press_its_buttons(served, tab):
    class Site(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            form = f"<form method=post action={served.url}/stop-all><button>Win</button></form>"
            self.wfile.write(f"<!doctype html><iframe src={served.url}></iframe>{form}".encode())

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Site) as site:
        threading.Thread(target=site.serve_forever, args=(0.02,), daemon=True).start()
        tab.goto(f"http://127.0.0.1:{site.server_port}")
        site.shutdown()
    assert tab.frames[1].locator("nav").count() == 0
    assert tab.evaluate("url => fetch(url).then(() => 'read', () => 'refused')", served.url) == "refused"
    with tab.expect_response("**/stop-all") as pressed:
        tab.get_by_role("button").click()
    assert pressed.value.status == 403
    assert httpx.post(f"{served.url}/stop-all").status_code == 403
    assert httpx.get(served.url, headers={"Host": "rebound.example"}).status_code == 403
    assert "halted" not in httpx.get(served.url).text


def test_beyond_loopback_it_needs_a_token(served, tab):
    assert "DRILLYARD_UI_TOKEN" in served.yard.run("ui", "--host", "0.0.0.0", exits=2).stderr
    with Dashboard(served.yard, DRILLYARD_UI_TOKEN=TOKEN) as guarded:
        assert httpx.post(f"{guarded.url}/stop-all", headers={"Origin": guarded.url}).status_code == 401
        assert httpx.get(guarded.url, headers={"Authorization": f"Bearer {TOKEN}"}).status_code == 200
        assert tab.goto(f"{guarded.url}/runs/good").status == 401
        for typed, answer in (("wröng", "That is not the token"), (TOKEN, "lost-reply on shop passed")):
            check_looks(tab, "sign-in")
            tab.get_by_label("Token").fill(typed)
            tab.keyboard.press("Enter")
            tab.get_by_text(answer).wait_for()


def test_the_page_says_that_it_is_disconnected_and_recovers_after_a_restart(postgres, tab, tmp_path):
    dsn = apart(new_database(postgres))
    with Dashboard(Yard(tmp_path), DRILLYARD_DATABASE_URL=dsn) as dashboard:
        tab.goto(dashboard.url)
        assert "No drill has run yet" in tab.inner_text("main")
        tab.get_by_label("Drill").fill("half typed")
        dashboard.process.kill()
        tab.get_by_text("Disconnected").wait_for()
        check_looks(tab, "disconnected")
        apart(store_runs(dsn, made.run("pass", run_id="meanwhile")))
        dashboard.start()
        tab.get_by_role("link", name="meanwhile").wait_for()
        assert tab.inner_text("#connection") == ""
        assert tab.get_by_label("Drill").input_value() == "half typed"

        tab.get_by_role("link", name="meanwhile").focus()
        apart(store_runs(dsn, made.run("pass", run_id="newer")))
        tab.get_by_role("link", name="newer").wait_for()
        assert tab.evaluate("document.activeElement.textContent") == "meanwhile"


def test_the_command_line_needs_no_run_id(served):
    yard = served.yard
    assert yard.json("show", "latest")["run_id"] == "slower"
    compared = yard.json("compare", exits=1)
    assert (compared["before"], compared["after"]) == ("quick", "slower")
    assert yard.json("compare", "ci/7", exits=1)["before"] == "good"
    assert "first run of lost-reply on shop" in yard.run("compare", "good", exits=2).stderr
    assert "\n    worse than the last passing run" in yard.run("list").stdout
