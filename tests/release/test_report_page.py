"""A version's report.html, as a browser lays it out."""

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

from marginserve.release.report.charts import score_bins
from marginserve.release.report.svg import X_CHARACTERS, ticks
from tests.browser import DESKTOP, FAIL, PASS, PHONE, lefts, overflows
from tests.support import IRIS, blobs, train

pytest_plugins = ["tests.browser"]


def read(page, store, version=1):
    page.goto((store / "m" / str(version) / "report.html").as_uri())


def section(page, title):
    return page.locator("section", has=page.get_by_role("heading", name=title))


def test_right_to_left_names_keep_their_places_and_a_sampled_plot_says_so(page, store):
    X, y = blobs(2000, 2, noise=1)
    train(pd.DataFrame(X, columns=["ציון 1", "ساعات"]).assign(y=np.where(y, PASS, FAIL)), store, "--threshold", 0.3)
    read(page, store)
    boundary = section(page, "Boundary")
    for parts in (boundary.locator(".legend :is(i, bdi)"), page.locator("dt:text-is('Numbers') + dd bdi")):
        places = lefts(parts)
        assert len(places) > 1 and places == sorted(places)
    bare = page.evaluate("""() => [...document.body.querySelectorAll(":not(bdi)")]
        .flatMap(each => [...each.childNodes]).map(node => node.data ?? "").join("")""")
    assert not set(bare) & set(PASS + FAIL + "ציוןساعات")
    expect(boundary).to_contain_text("a sample of 1,000 of the 1,600 training rows. The solid line is the threshold.")
    dots, rings = (
        set(boundary.locator(f".{kind} circle").evaluate_all("all => all.map(c => c.outerHTML.split(' r=')[0])"))
        for kind in ("rows", "support")
    )
    assert rings and rings < dots


def test_many_long_names_leave_the_numbers_in_view(page, store):
    X, y = blobs(1500, 30, 26)
    frame = pd.DataFrame(X).add_prefix("a_long_feature_name_").assign(y=[f"{'とても長い名前' * 4}{at}" for at in y])
    confusion = np.array(train(frame, store)["test"]["confusion"])
    read(page, store)
    for screen in (DESKTOP, PHONE):
        page.set_viewport_size(screen)
        assert not overflows(page)
        assert max(lefts(page.locator("table:not(.matrix) td"))) < screen["width"] - 20
        heights = page.locator("svg text").evaluate_all("all => all.map(each => each.getBoundingClientRect().height)")
        assert min(heights) >= 12
    np.fill_diagonal(confusion, 0)
    expect(page.locator(".confusions td:nth-child(3)")).to_have_text(list(map(str, np.sort(confusion, None)[:-11:-1])))
    name = page.locator(".matrix tbody th").last
    before = lefts(name)
    page.locator(".matrix td").last.scroll_into_view_if_needed()
    expect(page.locator(".matrix td").last).to_be_in_viewport()
    assert lefts(name) == before
    expect(page.locator("table:not(:has(thead th))")).to_have_count(0)
    numbers = page.locator("dt:text-is('Numbers') + dd span")
    for is_cut in (True, False):
        assert numbers.evaluate("list => list.scrollHeight > list.clientHeight + 4 && list.clientHeight > 0") == is_cut
        numbers.click()
    expect(numbers).to_contain_text("a_long_feature_name_29")


def test_it_tells_what_was_asked_for_and_draws_no_margin_where_there_is_none(page, store):
    flags = ["--classes", "versicolor,virginica", "--ignore", "sepal_length,petal_width", "--scale", "minmax"]
    flags += ["--algorithm", "perceptron", "--class-weight", "virginica=2"]
    train(IRIS, store, *flags)
    train(IRIS, store, *flags, "--no-activate", "--force")
    read(page, store, 2)
    for words in ("sepal_length (--ignore), petal_width (--ignore)", "Left out 50 rows", "virginica = 2", "minmax"):
        expect(page.locator("#facts")).to_contain_text(words)
    expect(page.locator("#release")).to_contain_text("marginserve models canary m 2")
    for title in ("Boundary", "Scores of"):
        expect(section(page, title)).not_to_contain_text("margin")
    assert max(map(float, section(page, "Learning curve").locator("text.y").all_text_contents())) == 100


def test_ticks_differ_and_say_where_they_are():
    random = np.random.default_rng(0)
    for _ in range(500):
        span = 10 ** random.uniform(-12, 12)
        low = span * random.normal() * 10 ** random.uniform(-1, 7)
        found = ticks(low, span, False, X_CHARACTERS)
        assert found and len(set(found.values())) == len(found)
        assert list(map(float, found.values())) == pytest.approx(list(found), abs=span / 1000, rel=0)
        assert low - span / 1000 <= min(found) and max(found) <= low + span * 1.001
    assert list(ticks(0, 2.1, True).values()) == ["0", "1", "2"]


@pytest.mark.parametrize("cut", [0, -0.945, 0.01, 30])
def test_no_bin_straddles_the_place_where_the_label_changes(cut):
    edges = score_bins(np.random.default_rng(0).normal(0.3, 2, 500), cut, 1.2)
    assert cut in edges or cut > edges[-1]
    assert np.abs(edges).min() < 0.011 and 12 <= len(edges) <= 100
