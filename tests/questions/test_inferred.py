"""The report on a nuisance that was inferred."""

import base64
import io
import json

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy import sparse

from unspur import NuRDClassifier, UnspurError, UnspurWarning, audit, compare, load
from unspur._nuisance.encoding import INFERRED
from unspur._questions.audit.phrases import conditional
from unspur._render.text import as_text
from unspur.sources import Inferred

MARKUP = "<script>alert(1)</script>\x1b[2J"


def draw(n=1200, n_classes=2, seed=0):
    """Labels, the class that the shortcut suggests, and that as the source writes it."""
    rng = np.random.default_rng(seed)
    y = rng.integers(n_classes, size=n)
    z = np.where(rng.random(n) < 0.75, y, rng.integers(n_classes, size=n))
    return rng, y, z, pd.Series([f"like {k}" for k in z], name=INFERRED)


def table(n=1200, seed=0):
    rng, y, z, _ = draw(n, seed=seed)
    columns = {"noise": rng.normal(size=n), "signal": 0.9 * y + rng.normal(size=n)}
    return pd.DataFrame(columns | {"scanner": 10 * z + rng.normal(size=n)}), y


def pixels(uri):
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(uri.partition(",")[2]))).convert("RGB"))


@pytest.fixture(scope="module", autouse=True)
def short_references():
    """These shortcuts are learned in a few steps."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("unspur._learners.reference.CHECKED_STEPS", (8, 16, 32))
        yield


@pytest.fixture(scope="module")
def model():
    return NuRDClassifier("linear", nuisance=Inferred(random_state=0), random_state=0).fit(*table())


def test_a_comparison_shows_the_shortcut_and_its_price_and_never_just_says_switch():
    report = compare(*table(), nuisance=Inferred(random_state=0), estimator="linear")
    summary = json.loads(json.dumps(report.to_dict(), allow_nan=False))
    inferred = summary["inferred"]
    assert report.verdict == "switch if this is a shortcut"
    assert inferred["reference"] == "plain model"
    assert inferred["price"] == summary["comparison"]["gain_today"]
    assert inferred["price"]["high"] < 0
    assert inferred["contrasts"][0]["feature"] == "scanner"
    for shown in (" ".join(repr(report).split()), report.to_html()):
        assert "if this is a shortcut" in shown
        assert shown.index("learns first") < shown.index("You pay that") < shown.index("no features")


@pytest.mark.parametrize(("predicts", "code"), [("label", "holds"), ("side", "leans on the nuisance")])
def test_only_inferred_sides_make_a_verdict_conditional(predicts, code):
    _, y, z, sides = draw()
    prediction = y if predicts == "label" else z
    recorded, inferred = (
        audit(y, prediction, nuisance=one).to_dict()
        for one in (sides.astype(str).str.replace("like", "site").rename("site"), sides)
    )
    assert (recorded["verdict"]["code"], recorded["inferred"]) == (code, None)
    assert inferred["verdict"]["code"].startswith(f"{code.split()[0]} if this is")
    assert inferred["model"]["curve"] == recorded["model"]["curve"]
    for side, found in enumerate(inferred["inferred"]["sides"]):
        assert found["share"] == pytest.approx(np.mean(z == side))
        assert found["contrary_share"] == pytest.approx(np.mean(y[z == side] != side))


def test_sides_beside_a_recorded_column_are_conditional_too():
    rng, y, _, sides = draw()
    both = pd.DataFrame({"ward": rng.choice(["a", "b"], len(y)), INFERRED: sides})
    assert audit(y, y, nuisance=both).verdict == "holds if this is the only shortcut"


def test_sides_are_conditional_among_many_columns_and_a_like_name_is_not():
    rng, y, _, sides = draw()
    wards = {name: rng.choice(["a", "b"], len(y)) for name in "pqrs"}
    assert audit(y, y, nuisance=wards | {"last": sides}).to_dict()["verdict"]["is_conditional"]
    assert audit(y, y, nuisance={f"no {INFERRED}": wards["p"]}).verdict == "holds"


@pytest.mark.parametrize("code", ["switch", "holds", "keep the plain model", "leans on the nuisance"])
def test_no_decisive_verdict_stays_unqualified(code):
    verdict = conditional({"code": code, "headline": code, "reason": ""})
    assert " if this is " in verdict["code"]
    assert "shortcut" in verdict["headline"]
    assert verdict["is_conditional"]


def test_a_saved_model_is_conditional_shows_no_rows_and_says_how_to_get_the_price(model, tmp_path):
    model.save(tmp_path / "m")
    report = load(tmp_path / "m").audit_
    inferred = report.to_dict()["inferred"]
    assert report.to_dict()["verdict"]["is_conditional"]
    assert inferred["reference"] == "plain model"
    assert inferred["price"] is inferred["contrasts"] is None
    assert not any(side["typical"] or side["contrary"] for side in inferred["sides"])
    assert "unspur.compare(" in report.to_html()


def test_examples_are_the_rows_of_which_the_reference_is_surest(model):
    X, y = table(500, seed=1)
    source = model.nuisance_source_
    inferred = audit(y, model, X=X, nuisance=source).to_dict()["inferred"]
    margin = source.decision_function(X) @ [-1, 1]
    for key, label in (("typical", 1), ("contrary", 0)):
        example = inferred["sides"][1][key][0]
        surest = X.scanner[np.where(y == label, margin, -np.inf).argmax()]
        assert example["label"] == str(label)
        assert float(example["values"][0]) == pytest.approx(surest, rel=1e-3)


def test_an_audit_fits_a_copy_of_a_new_source():
    (X, y), source = table(), Inferred(random_state=0)
    report = audit(y, (X.scanner > 5).astype(int), X=X, nuisance=source)
    assert report.verdict == "leans if this is a shortcut"
    assert not hasattr(source, "reference_name_")


def test_each_kind_of_column_gets_its_typical_value_and_noise_is_not_named():
    rng, y, z, sides = draw()
    X = pd.DataFrame(
        {
            "noise": rng.normal(size=len(y)),
            "dose": 10.0 * z + 5,
            "town": np.where((z == 1) & (rng.random(len(y)) < 0.4), "Pune", "Leeds"),
            "test": np.where(z == 1, np.nan, rng.normal(size=len(y))),
            "day": pd.to_datetime(np.where(z == 1, "2021-05-01", "2019-01-01")),
        }
    )
    contrasts = audit(y, z, X=X, nuisance=sides).to_dict()["inferred"]["contrasts"]
    found = {one["feature"]: one for one in contrasts}
    assert set(found) == {"dose", "town", "test", "day"}
    assert found["dose"]["typical"] == ["5", "15"]
    assert found["dose"]["dependence"] == pytest.approx(1)
    assert found["test"]["typical"] == ["0%", "100%"]
    assert found["town"]["typical"] == ["Leeds (100%)", f"Pune ({np.mean(X.town[z == 1] == 'Pune'):.0%})"]
    assert found["day"]["typical"][1].startswith("2021-05-01")


def test_a_sparse_matrix_has_its_columns_named():
    rng, y, z, sides = draw()
    X = sparse.csr_matrix(np.c_[rng.random((len(y), 3)) < 0.1, z])
    assert audit(y, z, X=X, nuisance=sides).to_dict()["inferred"]["columns"] == ["column 3"]


def test_texts_give_their_words_and_stay_short_plain_text():
    rng, y, z, sides = draw(300)
    filler = [f"w{k}" for k in range(200)]
    texts = [f"{MARKUP} {' '.join(rng.choice(filler, 60))} {'spielberg' * k}" for k in z]
    report = audit(y, z, X=texts, nuisance=sides)
    inferred = report.to_dict()["inferred"]
    assert (inferred["contrasts"][0]["word"], inferred["contrasts"][0]["typical"]) == (
        "spielberg",
        ["0%", "100%"],
    )
    assert len(inferred["sides"][0]["typical"][0]["values"][0]) == 160
    assert "&lt;script&gt;" in report.to_html()
    assert "<script" not in report.to_html()
    assert "<script>" in repr(report)
    assert "\x1b" not in repr(report)


def test_mean_images_keep_what_tells_the_sides_apart_even_if_it_is_brightness():
    rng, y, z, sides = draw(400)
    images = 50 + 100 * z[:, None, None] + rng.normal(size=(400, 8, 8))
    report = audit(y, z, X=images, nuisance=sides)
    dark, bright = (pixels(side["mean_image"]) for side in report.to_dict()["inferred"]["sides"])
    assert dark.max() < 70 < 245 < bright.min()
    assert report.to_html().count("An image labelled") == 2 * (4 + 3)


def test_ten_sides_fit_a_narrow_terminal():
    rng, y, z, sides = draw(3000, n_classes=10)
    summary = audit(y, z, X=np.c_[z, rng.normal(size=len(y))], nuisance=sides).to_dict()
    lines = as_text(summary, 60).split("\n\n")[1].splitlines()
    assert max(map(len, lines)) <= 60
    assert len(lines) < 60
    assert summary["inferred"]["contrasts"][0]["typical"] == list("0123456789")


def without_a_shortcut(strong, weak, wrong_labels=0.0, n=2000):
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=n)
    X = pd.DataFrame({"strong": strong * y + rng.normal(size=n), "weak": weak * y + rng.normal(size=n)})
    return X, y ^ (rng.random(n) < wrong_labels)


@pytest.mark.parametrize(
    ("rows", "reason"),
    [
        (without_a_shortcut(2, 1.5), "Nothing shows that what was inferred is a shortcut"),
        (without_a_shortcut(8, 1.5, wrong_labels=0.1), "they look like noise in the labels"),
    ],
)
def test_without_both_marks_of_a_shortcut_the_plain_model_is_kept_and_a_fit_warns(rows, reason):
    report = compare(*rows, nuisance=Inferred(random_state=0), estimator="linear")
    assert (report.verdict, report.recommended) == ("keep the plain model", "plain")
    assert reason in report.to_html()
    assert "<small>recommended</small>" in report.to_html()
    with pytest.warns(UnspurWarning, match=reason):
        NuRDClassifier("linear", nuisance=Inferred(), random_state=0).fit(*rows)


def test_a_shortcut_is_removed_even_if_no_model_beats_a_constant_in_the_worst_inferred_cells():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=2000)
    z = np.where(rng.random(2000) < 0.85, y, rng.integers(2, size=2000))
    X = np.column_stack([mean + rng.normal(size=2000) for mean in (0, 0.7 * y, *[2.5 * z] * 3)])
    report = compare(X, y, nuisance=Inferred(random_state=0), estimator="linear")
    assert report.to_frame()["bounded_worst_case"].max() < 0.53
    assert report.recommended == "NuRD"


def test_where_nothing_can_be_inferred_a_comparison_gives_the_plain_model_and_a_fit_is_refused(recwarn):
    X, y = without_a_shortcut(20, 0, n=400)
    report = compare(X, y, nuisance=Inferred(), estimator="linear")
    assert (report.verdict, report.recommended) == ("keep the plain model", "plain")
    assert "No shortcut could be inferred" in report.to_html()
    assert (report.models["plain"].predict(X) == y).all()
    with pytest.raises(UnspurError, match="too few go against"):
        NuRDClassifier("linear", nuisance=Inferred(), random_state=0).fit(X, y)
    assert not any("constant" in str(each.message) for each in recwarn)


def test_inferred_groups_without_their_reference_cannot_justify_a_switch(model):
    X, y = table()
    report = compare(X, y, nuisance=model.nuisance_source_.transform(X), estimator="linear")
    assert report.recommended == "plain"
    assert "nuisance=Inferred()" in report.to_html()
