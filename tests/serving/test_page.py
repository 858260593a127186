import json
import subprocess

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support import customers, program, serving, train
from tests.texts import tickets

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


@pytest.fixture
def page():
    """Fails if a script throws, breaks the content security policy, or asks another host for anything."""
    faults = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program("chromium"), args=QUIET)
        opened = browser.new_page()
        opened.on("pageerror", faults.append)
        opened.on("console", lambda message: "Security Policy" in message.text and faults.append(message.text))
        opened.on(
            "request", lambda sent: sent.url.startswith(("http://127.0.0.1:", "data:")) or faults.append(sent.url)
        )
        yield opened
        browser.close()
    assert not faults


def test_the_form_predicts_by_keyboard_and_shows_errors_by_their_fields(page, server):
    page.goto(server.url)
    expect(page.locator("nav button")).to_have_count(5)
    expect(page.get_by_label("plan").locator("option")).to_have_text(["basic", "café", "pro"])
    age = page.get_by_label("age", exact=True)
    for text, label in (("79", "yes"), ("18", "no")):
        age.fill(text)
        age.press("Enter")
        expect(page.locator("#label")).to_have_text(label)
    expect(page.locator("#terms th").first).to_have_text("age")
    reply = json.loads(subprocess.check_output(page.locator("#curl").inner_text(), shell=True))
    assert float(page.locator("#score").inner_text()) == pytest.approx(reply["score"], rel=1e-3)
    expect(page.locator("#probability")).to_have_text(f"{reply['probability']:.1%}")
    age.fill("old")
    age.press("Enter")
    expect(age).to_have_accessible_description("must be a number, not a string")


def test_every_model_shows_a_prediction_at_phone_width(page, server):
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto(server.url)
    for name in ("flowers", "words", "iris-perceptron"):
        page.get_by_role("button", name=name).press("Enter")
        expect(page.locator("#curl")).to_contain_text(name)
        expect(page.locator("#label")).to_be_visible()
        assert page.locator("html").evaluate("root => root.scrollWidth") == 360


def test_a_click_on_the_map_predicts_that_point(page, server):
    page.goto(f"{server.url}/#iris-svm")
    expect(page.locator("#label")).to_be_visible()
    width = page.locator("canvas").bounding_box()["width"]
    for x, label in ((width - 20, "virginica"), (20, "versicolor")):
        page.locator("canvas").click(position={"x": x, "y": 100})
        expect(page.locator("#label")).to_have_text(label)
    assert float(page.get_by_label("petal_length").input_value()) < 3.5


def test_with_a_key_and_names_that_look_like_markup(page, store):
    hostile = "<img src=x onerror=alert(1)>'$(id)"
    train(customers().rename(columns={"age": hostile}).replace({"yes": "<b>yes</b>", "no": "<b>no</b>"}), store)
    with serving(store, MARGINSERVE_API_KEYS="sesame") as server:
        page.goto(server.url)
        page.get_by_label("API key").fill("sesame")
        page.keyboard.press("Enter")
        expect(page.locator("#label")).to_contain_text("<b>")
        expect(page.locator("#fields label").first).to_have_text(hostile)
        line = page.locator("#curl").inner_text()
        assert "sesame" not in line
        assert "score" in json.loads(subprocess.check_output(f"KEY=sesame; {line}", shell=True))


def test_the_text_box_shades_the_words_that_pushed_most(page, store):
    train(tickets(), store)
    with serving(store) as server:
        page.goto(server.url)
        expect(page.locator("#label")).to_be_visible()
        expect(page.locator("#wording")).to_be_hidden()
        page.get_by_label("text", exact=True).fill("  😀 cafe\u0301 <b>Refund</b> the invoice, not the parcel")
        page.keyboard.press("Enter")
        expect(page.locator("#passages")).to_have_text("😀 café <b>Refund</b> the invoice, not the parcel")
        expect(page.locator("#label")).to_have_text("billing")
        assert {"Refund", "invoice"} <= set(page.locator("#passages mark:not(.against)").all_inner_texts())
        assert "parcel" in page.locator("#passages mark.against").all_inner_texts()


def test_the_api_reference_works_offline(page, server):
    page.goto(f"{server.url}/docs")
    page.get_by_text("Score one row or many.").click()
    page.get_by_role("button", name="Execute").click()
    expect(page.locator(".live-responses-table")).to_contain_text("distance_to_margin")
