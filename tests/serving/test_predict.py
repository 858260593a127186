import gzip
import json

import numpy as np
import pytest

import marginserve
from marginserve.serving.app import create_app
from marginserve.serving.settings import Settings
from tests.support import FLOWER, customers, eventually, records, serving, train

CUSTOMER = {"age": 30, "income": 2000.5, "plan": "pro", "member": True}


def refusal(reply, status):
    assert (reply.status_code, reply.headers["Content-Type"]) == (status, "application/json"), reply.text
    assert list(reply.json()) == ["error", "code", "details"]
    return reply.json()


def paths(reply):
    return [detail["path"] for detail in refusal(reply, 422)["details"]]


def test_one_row_by_name_or_position(server, zoo):
    reply = server.predict(model="iris-svm", features=FLOWER).json()
    model = marginserve.load("iris-svm", store=zoo)
    score, norm = model.predict([[4.4, 3.2]]).score[0], model.weight_norm[0]
    assert reply == pytest.approx(
        {"model": "iris-svm", "version": 1, "label": "versicolor", "sign": 1, "score": score}
        | {"distance_to_boundary": score / norm, "distance_to_margin": (score - 1) / norm}
        | {"probability": model.predict([[4.4, 3.2]]).probability[0]}
    )
    for row in ([4.4, 3.2], dict(reversed(FLOWER.items())), FLOWER | {"species": "x", "petal_width": [1]}):
        assert server.predict(model="iris-svm", version=1, features=row).json() == reply


@pytest.mark.parametrize("count", [1, 3, 2000])
def test_many_rows_keep_their_order(server, zoo, count):
    rows = np.random.default_rng(0).uniform(0, 7, (count, 4))
    expected = marginserve.load("flowers", store=zoo).predict(rows)
    predictions = server.predict(model="flowers", instances=rows.tolist()).json()["predictions"]
    assert [each["score"] for each in predictions] == pytest.approx(expected.score)
    assert [(each["label"], each["runner_up"]) for each in predictions] == list(
        zip(expected.label, expected.runner_up, strict=True)
    )
    assert "sign" not in predictions[0]


@pytest.mark.parametrize(
    "headers", [{}, {"Content-Type": "application/x-www-form-urlencoded"}, {"Upgrade": "h2c", "Connection": "Upgrade"}]
)
def test_any_client_s_headers_will_do(server, headers):
    assert server.post("/predict", data=json.dumps({"model": "iris-svm", "features": FLOWER}), headers=headers).ok


def test_chunked_and_compressed_bodies(server):
    body = json.dumps({"model": "iris-svm", "features": FLOWER}).encode()
    assert server.post("/predict", data=iter([body[:9], body[9:]])).ok
    assert server.post("/predict", data=gzip.compress(body), headers={"Content-Encoding": "gzip"}).ok
    refusal(server.post("/predict", data=gzip.compress(body)[:-4], headers={"Content-Encoding": "gzip"}), 400)
    refusal(server.post("/predict", data=body, headers={"Content-Encoding": "br"}), 415)


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ({"features": CUSTOMER | {"age": "30"}}, ["features.age"]),
        ({"features": CUSTOMER | {"age": True}}, ["features.age"]),
        ({"features": CUSTOMER | {"age": None}}, ["features.age"]),
        ({"features": CUSTOMER | {"plan": 3, "member": 1}}, ["features.plan", "features.member"]),
        ({"features": CUSTOMER | {"plan": ["pro"]}}, ["features.plan"]),
        ({"features": CUSTOMER | {"plan": ""}}, ["features.plan"]),
        ({"features": CUSTOMER | {"height": 2}}, ["features.height"]),
        ({"features": {"Age": 1, "income": 1, "plan": "pro", "member": True}}, ["features.Age", "features.age"]),
        ({"features": [30, 1, "pro"]}, ["features"]),
        ({"features": "abcd"}, ["features"]),
        (
            {"instances": [CUSTOMER, [30, 1, "pro", True], ["x", 1, "pro", True], 5]},
            ["instances[2][0]", "instances[3]"],
        ),
        ({"instances": []}, ["instances"]),
        ({"instances": CUSTOMER}, ["instances"]),
        ({"features": CUSTOMER, "instances": [CUSTOMER]}, ["features"]),
        ({}, ["features"]),
        ({"features": CUSTOMER, "version": "1", "explain": 1, "extra": 0}, ["version", "explain", "extra"]),
        ({"features": CUSTOMER, "version": True}, ["version"]),
        ({"features": CUSTOMER, "model": None}, ["model"]),
    ],
)
def test_invalid_input_is_refused_with_its_path(server, body, expected):
    assert paths(server.predict(**{"model": "churn"} | body)) == expected


@pytest.mark.parametrize(
    ("row", "path"),
    [
        ([1, True], "[1]"),
        ([1, "2"], "[1]"),
        ([1, None], "[1]"),
        ([1, [2]], "[1]"),
        ([[1, 2]], ""),
        ([[], [1, 2]], "[0]"),
        ([1], ""),
        (7, ""),
        ("ab", ""),
    ],
)
def test_one_bad_cell_deep_in_a_large_batch(server, row, path):
    rows = [[1.5, 2]] * 3000
    rows[2345] = row
    assert paths(server.predict(model="iris-svm", instances=rows))[0] == f"instances[2345]{path}"


def test_ragged_rows_that_add_up_to_the_right_total(server):
    assert paths(server.predict(model="iris-svm", instances=[[1, 2]] * 3000 + [[1], [1, 2, 3]])) == [
        "instances[3000]",
        "instances[3001]",
    ]


def test_errors_are_capped_and_echo_little(server):
    reply = server.predict(model="iris-svm", instances=[{"k" * 5000: "v" * 5000}] * 500)
    assert len(paths(reply)) == 20
    assert len(reply.content) < 4000


@pytest.mark.parametrize("body", [b"", b"{", b"\xff", b'{"features": [NaN, 1]}', b'{"features": [1e999, 1]}'])
def test_not_json(server, body):
    assert refusal(server.post("/predict", data=body), 400)["code"] == "not_json"


def test_overflow_is_refused(server):
    assert paths(server.predict(model="iris-svm", instances=[[1, 2], [1.7e308, -1.7e308]])) == ["instances[1]"]


def test_an_explanation_that_overflows_is_refused(store):
    train(customers().eval("income = income / 1e4"), store)
    with serving(store) as server:
        row = CUSTOMER | {"income": 1e308}
        assert server.predict(features=row).ok
        assert paths(server.predict(features=row, explain=True)) == ["features"]


def test_other_errors_have_the_same_shape(server):
    refusal(server.post("/predict", json=[1]), 422)
    refusal(server.predict(model="../churn", features=FLOWER), 404)
    refusal(server.predict(model="churn", version=9, features=CUSTOMER), 404)
    for path in ("/nowhere", "/models/nothing", "/models//churn", "/static/nothing"):
        refusal(server.get(path), 404)
    refusal(reply := server.get("/predict"), 405)
    assert set(reply.headers["Allow"].split(", ")) == {"OPTIONS", "POST"}


def test_gaps_and_unseen_categories(server):
    before = server.metric("unseen_categories_total", feature="plan") or 0
    rows = [CUSTOMER | {"income": None}, CUSTOMER | {"plan": " PRO"}, CUSTOMER | {"plan": "gold"}, CUSTOMER]
    gap, respelled, unseen, usual = server.predict(model="churn", instances=rows).json()["predictions"]
    assert respelled == usual
    assert "warnings" not in gap and unseen["warnings"][0].startswith("plan:")
    assert server.metric("unseen_categories_total", feature="plan") == before + 1


def test_sparse_rows(server, zoo):
    row = [0.0] * 40
    row[16] = 0.4
    expected = marginserve.load("words", store=zoo).predict([row, [0] * 40])
    predictions = server.predict(model="words", instances=[{"17": 0.4}, {}, row], explain=True).json()["predictions"]
    assert [each["score"] for each in predictions] == pytest.approx(expected.score[[0, 1, 0]])
    assert type(predictions[0]["label"]) is int
    assert list(predictions[0]["explanation"]["contributions"]) == ["17"]
    bad = {"0": 1, "41": 1, "01": 1, "x": 1, "2": True}
    assert paths(server.predict(model="words", features=bad)) == [f"features.{key}" for key in bad]


def test_contributions_are_by_input_feature(server):
    for each in server.predict(model="churn", instances=records(customers(5)), explain=True).json()["predictions"]:
        contributions = each["explanation"]["contributions"]
        assert list(contributions) == list(CUSTOMER)
        assert sum(contributions.values()) + each["explanation"]["base_value"] == pytest.approx(each["score"])


def test_every_model_s_example_works(server):
    for model in server.get("/models").json()["models"]:
        assert (
            server.predict(**server.get(f"/models/{model['name']}").json()["example"]).json()["label"]
            in model["classes"]
        )


def test_an_empty_store_is_not_ready_until_it_has_a_model(store):
    with serving(store) as server:
        assert "marginserve train" in refusal(server.get("/readyz"), 503)["error"]
        refusal(server.predict(features=CUSTOMER), 503)
        train(customers(), store)
        eventually(lambda: server.get("/readyz").ok)
        assert server.predict(features=CUSTOMER).json()["model"] == "m"


def test_the_factory_makes_a_plain_wsgi_app(zoo):
    app = create_app(Settings(zoo, default_model="iris-svm"))
    assert app.test_client().post("/predict", json={"features": FLOWER}).json["label"] == "versicolor"
    app.extensions["marginserve"].close()
