"""What the page shows of a model and a row."""

import json
import re
import subprocess

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

import marginserve
from tests.browser import DESKTOP, FAIL, PASS, PHONE, colours, lefts, overflows
from tests.support import blobs, customers, serving, train
from tests.texts import tickets

pytest_plugins = ["tests.browser"]

HOSTILE = "<img src=x onerror=alert(1)>'$(id)"


def plane(classes, rows=300):
    X, y = blobs(rows, 2, classes, noise=1)
    return pd.DataFrame(X.round(2), columns=["a", "b"]).assign(y=y)


@pytest.fixture(scope="module")
def odd(tmp_path_factory):
    """A server of the models that are unlike Iris."""
    store = tmp_path_factory.mktemp("odd") / "store"
    X, y = blobs(columns=24)
    train(pd.DataFrame(X.round(2)).add_prefix("x").assign(y=y), store, "--kernel", "rbf", name="wide")
    grades = plane(2).replace({"y": {0: PASS, 1: FAIL}})
    train(grades, store, "--threshold", 0.1, "--positive", PASS, name="grades")
    train(plane(12).assign(y=lambda frame: "とても長いクラスの名前" * 3 + frame.y.astype(str)), store, name="many")
    train(tickets(), store, name="tickets")
    frame = customers().rename(columns={"age": HOSTILE}).replace({"yes": "<b>yes</b>", "no": "<b>no</b>"})
    train(frame, store, name="markup")
    with serving(store) as started:
        started.store = store
        yield started


def visit(page, server, name):
    page.goto(f"{server.url}/#{name}")
    expect(page.locator("#model-name")).to_have_text(name)
    settled(page)


def settled(page):
    expect(page.locator("main")).to_have_attribute("data-state", "current")


def enter(page, **values):
    for name, value in values.items():
        page.get_by_label(name, exact=True).fill(str(value))
    page.keyboard.press("Enter")


def run_command(page):
    return json.loads(subprocess.check_output(page.locator("#curl").text_content(), shell=True))


def test_the_answer_follows_typing_and_is_that_of_the_command(page, server):
    visit(page, server, "churn")
    expect(page.locator("nav button")).to_have_count(5)
    expect(page.get_by_label("plan").locator("option")).to_have_text(["basic", "café", "pro"])
    for text, label in (("７９", "yes"), ("18", "no")):
        page.get_by_label("age", exact=True).fill(text)
        expect(page.locator("#label")).to_have_text(label)
    settled(page)
    expect(page.locator("#terms th").first).to_have_text("age")
    reply = run_command(page)
    assert float(page.locator("#score").inner_text()) == pytest.approx(reply["score"], rel=1e-3)
    assert float(page.locator("#probability").inner_text().strip(">%")) == pytest.approx(
        100 * reply["probability"], abs=0.11
    )
    assert "version" not in page.locator("#curl").inner_text()


@pytest.mark.parametrize("screen", [DESKTOP, PHONE], ids=["desktop", "phone"])
def test_a_fault_and_then_the_answer_are_brought_into_view(page, odd, screen):
    page.set_viewport_size(screen)
    visit(page, odd, "wide")
    assert page.locator("#fields").evaluate("box => box.scrollHeight <= box.clientHeight + 10")
    field = page.get_by_label("x23")
    field.fill("abc")
    enter(page, x0=1)
    expect(field).to_be_focused()
    expect(field).to_have_accessible_description(re.compile(r"^Enter a number, such as -?[\d.]+\.$"))
    expect(page.locator("#fault-23")).to_be_in_viewport(ratio=1)
    expect(page.locator("#trouble")).to_have_text("Correct x23 to get an answer.")
    expect(page.locator("#progress")).to_have_text("Out of date")
    field.fill("2")
    expect(field).to_have_accessible_description("")
    page.get_by_role("button", name="Predict").click()
    expect(page.locator("#trouble")).to_be_empty()
    expect(page.locator("#label")).to_be_in_viewport(ratio=1)


def test_a_sparse_row_is_typed_as_in_its_file(page, server):
    visit(page, server, "words")
    box = page.get_by_label("indices from 1 to 40")
    for text in ("1:26.2 2:-58.9", "+1 01: 26.2, 2: -5.89e1 # a note", '{"1": 26.2,"2": -58.9}'):
        box.fill(text)
        box.press("Enter")
        settled(page)
        expect(page.locator("#curl")).to_contain_text('"features":{"1":26.2,"2":-58.9}')
    for text, fault in (("41:1", "from 1 to 40"), ("1:1 1:2", "twice"), ("1:2,5", "index:number"), ("3 4", "index:")):
        box.fill(text)
        box.press("Enter")
        expect(box).to_have_accessible_description(re.compile(fault))


def test_every_feature_can_be_reached_and_names_the_class_it_pushes_towards(page, odd):
    visit(page, odd, "wide")
    terms = run_command(page)["explanation"]["contributions"]
    least = min(terms, key=lambda name: abs(terms[name]))
    row = page.locator("#terms").get_by_role("rowheader", name=least, exact=True)
    expect(row).to_have_count(0)
    enter(page, **{least: page.get_by_label(least, exact=True).input_value() + "1"})
    expect(row).to_be_visible()
    page.get_by_role("button", name="Show all 24 features").click()
    expect(page.locator("#terms tr")).to_have_count(25)
    values = [float(text) for text in page.locator("#terms td:nth-child(2)").all_inner_texts()]
    assert sum(values) == pytest.approx(float(page.locator("#score").inner_text()), abs=0.01)
    expect(page.locator("#directions bdi")).to_have_text(["0", "1"])
    key = colours(page.locator("#directions i"))
    assert colours(page.locator("#terms .bar")) == [key[value >= 0] for value in values]


def test_with_many_classes_the_words_agree_with_the_numbers_and_a_class_has_one_colour(page, odd):
    points = np.random.default_rng(0).normal(size=(3000, 2)).round(3)
    prediction = marginserve.load("many", store=odd.store).predict(points)
    lost = prediction.score.argmin()
    assert prediction.score[lost] < 0
    visit(page, odd, "many")
    enter(page, a=points[lost, 0], b=points[lost, 1])
    expect(page.locator("#standing")).to_contain_text(f"lost the one against {prediction.runner_up[lost]}")
    key = dict(zip(page.locator("#legend bdi").all_inner_texts(), colours(page.locator("#legend i")), strict=True))
    assert len(set(key.values())) == 12
    assert colours(page.locator("#result .keyed i")) == [
        key[name] for name in page.locator("#result .keyed bdi").all_inner_texts()
    ]
    expect(page.locator("#chances tr")).to_have_count(5)


def test_a_row_on_the_margin_and_a_model_with_none(page, server, zoo):
    model = marginserve.load("iris-svm", store=zoo)
    at_four, at_five = model.predict([[4, 3], [5, 3]]).score
    visit(page, server, "iris-svm")
    expect(page.locator("#map-caption")).to_contain_text("margin")
    for score, words in ((1.0001, "On the"), (0.9999, "On the"), (1.1, "Clear of"), (0.05, "close call")):
        enter(page, petal_length=4 + (score - at_four) / (at_five - at_four), sepal_width=3)
        settled(page)
        expect(page.locator("#standing")).to_contain_text(words)
    visit(page, server, "iris-perceptron")
    expect(page.locator("#standing")).to_have_text("This model has no margin.")
    for part in ("#map-caption", "#gauge-caption"):
        expect(page.locator(part)).not_to_contain_text("margin")
    expect(page.locator("#band")).to_be_hidden()


def test_a_threshold_and_names_that_run_from_right_to_left(page, odd):
    points = np.random.default_rng(0).normal(size=(300, 2)).round(3)
    chances = marginserve.load("grades", store=odd.store).predict(points).probabilities[:, 0]
    a, b = points[np.abs(chances - 0.25).argmin()]
    visit(page, odd, "grades")
    enter(page, a=a, b=b)
    settled(page)
    expect(page.locator("#label")).to_have_text(PASS)
    expect(page.locator("#rule")).to_contain_text(f"answers {PASS} when that has a probability of 10.0% or more")
    cut, marker, boundary = (lefts(page.locator(part))[0] for part in ("#cut", "#marker", "#boundary"))
    assert cut < marker + 8 < boundary
    expect(page.locator("#map-caption")).to_contain_text("The line is the threshold.")
    for parts in ("#legend :is(i, bdi)", "nav [aria-current=true] bdi"):
        places = lefts(page.locator(parts))
        assert len(places) > 1 and places == sorted(places)


def test_every_model_fits_a_phone(page, server, odd):
    page.set_viewport_size(PHONE)
    for where, names in ((server, ("flowers", "words")), (odd, ("many", "markup"))):
        page.goto(where.url)
        for name in names:
            page.get_by_role("button", name=name).press("Enter")
            expect(page.locator("#curl")).to_contain_text(name)
            assert not overflows(page)


def test_a_click_on_the_map_predicts_that_point(page, server):
    visit(page, server, "iris-svm")
    width = page.locator("canvas").bounding_box()["width"]
    for x, label in ((width - 20, "virginica"), (20, "versicolor")):
        page.locator("canvas").click(position={"x": x, "y": 100})
        expect(page.locator("#label")).to_have_text(label)
    assert float(page.get_by_label("petal_length").input_value()) < 3.5
    enter(page, petal_length=400)
    expect(page.locator("#off-map")).to_be_visible()
    expect(page.locator("#warnings")).to_contain_text("petal_length: this value is far outside")


def test_names_that_look_like_markup_stay_text(page, odd):
    visit(page, odd, "markup")
    expect(page.locator("#label")).to_contain_text("<b>")
    expect(page.locator("#fields label").first).to_have_text(HOSTILE)
    assert HOSTILE in run_command(page)["explanation"]["contributions"]


def test_the_text_box_shades_the_words_that_pushed_most(page, odd):
    visit(page, odd, "tickets")
    expect(page.locator("#answer")).to_be_hidden()
    enter(page, text="  😀 cafe\u0301 <b>Refund</b> the invoice, not the parcel")
    expect(page.locator("#passages")).to_have_text("😀 café <b>Refund</b> the invoice, not the parcel")
    expect(page.locator("#label")).to_have_text("billing")
    assert {"Refund", "invoice"} <= set(page.locator("#passages mark:not(.against)").all_inner_texts())
    assert "parcel" in page.locator("#passages mark.against").all_inner_texts()


def test_the_api_reference_works_offline(page, server):
    page.goto(f"{server.url}/docs")
    page.get_by_text("Score one row or many.").click()
    page.get_by_role("button", name="Execute").click()
    expect(page.locator(".live-responses-table")).to_contain_text("distance_to_margin")


def test_with_keys_the_reference_s_examples_are_real_once_it_is_authorised(page, zoo):
    with serving(zoo, MARGINSERVE_API_KEYS="secret") as server:
        page.goto(f"{server.url}/docs/")
        expect(page.get_by_text("have placeholders")).to_be_visible()
        page.get_by_role("button", name="Authorize", exact=True).click()
        page.locator(".auth-container input").first.fill("secret")
        page.get_by_role("button", name="Apply credentials").first.click()
        page.get_by_role("button", name="Close").first.click()
        expect(page.get_by_text("have placeholders")).to_be_hidden()
        page.get_by_text("Score one row or many.").click()
        page.get_by_role("button", name="Execute").click()
        expect(page.locator(".live-responses-table")).to_contain_text("distance_to_margin")
