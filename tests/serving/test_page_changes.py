"""The page, while the store and the service change under it."""

import json
import shutil
import subprocess

import pytest
from playwright.sync_api import expect

from tests.support import IRIS, command, eventually, serving, train

pytest_plugins = ["tests.browser"]

POLL_MS = 3000
TWO_NUMBERS = ("--features", "petal_length,sepal_width")


@pytest.fixture(scope="module")
def locked(tmp_path_factory):
    """A server with a key, whose store the tests may change."""
    store = tmp_path_factory.mktemp("locked") / "store"
    train(IRIS, store, name="first")
    with serving(store, MARGINSERVE_API_KEYS="sesame") as started:
        started.store = store
        yield started


def unlock(page, key="sesame"):
    page.get_by_label("API key").fill(key)
    page.keyboard.press("Enter")


def served(server, name, **expected):
    """Waits until the service lists the model so."""

    def holds():
        models = server.get("/models", headers={"X-API-Key": "sesame"}).json()["models"]
        return expected.items() <= next((each for each in models if each["name"] == name), {"version": None}).items()

    eventually(holds)


def visit(page, server, name):
    page.clock.install()
    page.goto(f"{server.url}/#{name}")


def expect_answer(page, words):
    expect(page.locator("#answered-by")).to_have_text(f"Prediction by version {words}")
    expect(page.locator("main")).to_have_attribute("data-state", "current")


def test_the_form_the_map_and_the_answer_follow_the_versions(page, locked):
    def change(**expected):
        served(locked, "m", **expected)
        page.clock.fast_forward(POLL_MS)

    store, length = locked.store, page.get_by_label("petal_length")
    train(IRIS, store, *TWO_NUMBERS)
    served(locked, "m", version=1)
    visit(page, locked, "m")
    unlock(page)
    length.fill("6.25")

    train(IRIS, store, "--fresh", "--force")
    change(version=2)
    expect_answer(page, 2)
    expect(page.locator("#fields input")).to_have_count(4)
    expect(page.locator("#map")).to_be_hidden()
    expect(length).to_be_focused()
    expect(page.locator("#curl")).to_contain_text('"petal_length":6.25')

    command("models", "rollback", "m", "--store", store)
    train(IRIS, store, "--kernel", "rbf", "--no-activate", "--force")
    command("models", "canary", "m", 3, "--share", 0.99, "--store", store)
    change(version=1, canary_version=3)
    expect_answer(page, 1)
    expect(page.locator("#map-caption")).to_contain_text("version 1")
    page.locator("#versions").get_by_text("v3 canary for 99%").click()
    expect_answer(page, "3, the canary")
    expect(page.locator("#map-caption")).to_contain_text("version 3")
    line = page.locator("#curl").text_content()
    assert "sesame" not in line and '"version":3' in line and '"petal_length":6.25' in line
    assert json.loads(subprocess.check_output(f"KEY=sesame; {line}", shell=True))["version"] == 3

    shutil.rmtree(store / "m")
    change(version=None)
    expect(page.locator("#absent")).to_contain_text("may have been deleted")
    expect(page.locator("#result")).to_be_hidden()


def test_a_wrong_key_is_forgotten_with_the_right_one(page, locked):
    visit(page, locked, "first")
    unlock(page, "barley")
    expect(page.get_by_label("API key")).to_have_accessible_description("The service did not accept the API key.")
    unlock(page)
    expect_answer(page, 1)
    expect(page.locator("[role=alert]:visible")).to_have_count(0)


def test_what_was_typed_outlasts_a_visit_to_another_model_and_a_late_reply_is_dropped(page, server):
    visit(page, server, "words")
    box, held = page.locator("textarea"), []
    expect_answer(page, 1)
    page.route("**/predict", lambda route: held.append(route), times=1)
    box.fill("7:3")
    with page.expect_request("**/predict"):
        box.press("Enter")
    expect(page.locator("#progress")).to_have_text("Working…")
    page.get_by_role("button", name="churn").click()
    expect_answer(page, 1)
    held[0].continue_()
    expect(page.locator("#curl")).to_contain_text("churn")
    for _ in range(2):
        page.get_by_role("button", name="words").click()
        expect(page.locator("#curl")).to_contain_text('{"7":3}')
        expect(box).to_have_value("7:3")


def overloaded(route):
    route.fulfill(status=503, headers={"Retry-After": "5"}, json={"error": "x", "code": "unavailable", "details": []})


@pytest.mark.parametrize(
    ("trouble", "seconds", "words"),
    [
        (lambda route: route.abort(), 0, "cannot be reached"),
        (lambda route: route.fulfill(status=502, body="<h1>Bad Gateway</h1>"), 0, "cannot be reached"),
        (lambda route: None, 10, "did not answer within 10 seconds"),
        (overloaded, 0, "too busy"),
    ],
    ids=["stopped", "behind a proxy", "hanging", "overloaded"],
)
def test_trouble_is_told_and_ends_with_its_cause(page, server, trouble, seconds, words):
    visit(page, server, "iris-svm")
    expect_answer(page, 1)
    page.route("**/{predict,models}", trouble)
    page.get_by_label("petal_length").fill("1.5")
    page.keyboard.press("Enter")
    page.clock.fast_forward(1000 * seconds)
    for part in ("#notice", "#trouble"):
        expect(page.locator(part)).to_contain_text(words)
    expect(page.locator("#progress")).to_have_text("Out of date")
    page.unroute_all()
    page.clock.fast_forward(2 * POLL_MS)
    expect(page.locator("#label")).to_have_text("versicolor")
    expect_answer(page, 1)
    expect(page.locator("[role=alert]:visible")).to_have_count(0)
