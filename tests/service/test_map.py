import pytest

import roadcast
from tests.browser import browser, tab  # noqa: F401
from tests.service.feeds import post, served, speeds, trained

pytestmark = pytest.mark.slow
DOTS = "#map .trace:last-of-type .point"


def test_a_replay_moves_and_a_click_shows_the_curve(tab, tmp_path):  # noqa: F811
    trained().save(tmp_path / "run")
    speeds().to_csv(tmp_path / "speeds.csv")
    page = tab.page
    with served(tmp_path / "run", "--replay", tmp_path / "speeds.csv") as (_, address):
        page.goto(address)
        first = page.locator("#issued", has_text="from the readings of 2025-03-07").inner_text()
        page.locator("#issued", has_not_text=first).wait_for()
        box = page.evaluate("(dots) => document.querySelector(dots).getBoundingClientRect()", DOTS)
        page.mouse.click(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
        page.locator("#summary", has_text="90% range").wait_for()
        assert page.inner_text("#name") in speeds().columns
        assert page.locator("#curve .trace").count() == 4
        page.fill("#lead", "4")
        page.locator("#shown", has_text="Forecast speed in 1h").wait_for()
        assert tab.errors == []
    page.locator("#age", has_text="No answer from the service").wait_for()
    assert all(url.startswith((address, "data:")) for url in tab.requests)
    assert not list(tmp_path.glob("*.sqlite"))


def test_a_phone_with_a_token_no_coordinates_and_markup_in_an_id(tab, start):  # noqa: F811
    name = "<img src=x onerror=alert(1)><b>A&B</b>"
    readings = speeds().rename(columns={speeds().columns[0]: name})
    run = roadcast.train(readings, model="last-value", quantity="speed", unit="<i>mph</i>")
    client, page = start(run, token="secret"), tab.page
    client.headers["Authorization"] = "Bearer secret"
    post(client, readings.iloc[-30:])
    del client.headers["Authorization"]

    def answer(route):
        reply = client.get(route.request.url, headers=route.request.headers)
        route.fulfill(status=reply.status_code, headers=dict(reply.headers), body=reply.content)

    page.route("**/*", answer)
    page.set_viewport_size({"width": 375, "height": 700})
    page.goto(str(client.base_url))
    page.fill("#token", "secret")
    page.click("text=Open the map")
    page.locator("#age", has_text="Stale").wait_for()
    page.fill("#find", name)
    page.keyboard.press("Enter")
    page.locator("#curve .ytitle").wait_for()
    assert page.inner_text("#name") == name
    assert page.text_content("#curve .ytitle") == "<i>mph</i>"
    assert "placed by their links" in page.inner_text("#legend")
    assert page.evaluate("document.documentElement.scrollWidth") <= 375
    assert [error for error in tab.errors if "401" not in error] == []
