"""Every part of the model format has a file in tests/saved, which must go on predicting the same."""

from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.metrics import r2_score

from unspur import UnspurError, load, monitor
from unspur._cli import main
from unspur._estimators.training_files import TrainingFiles
from unspur._io import model_file
from unspur._io.model_file import read_model, write_model
from unspur._records import CLASS_OF_TAG
from unspur.sources import Concepts, Length, Overlap

pytestmark = pytest.mark.filterwarnings("ignore::unspur.UnspurWarning")
SAVED = Path(__file__).parent / "saved"
# Alone, these rows would be read otherwise: 1.250 as a fraction, the dates in either order, -999 as a number.
ORDERS = "price;ordered;shop;paid\n1.250;03/04/2024;007;yes\n-999;01/02/2024;12;no\n980;05/06/2024;NA;yes\n"


def counts(n_rows):
    return sparse.csr_matrix(np.maximum(np.arange(n_rows * 7).reshape(n_rows, 7) * 37 % 11 - 6, 0))


def reviews(n_rows):
    row = np.arange(n_rows)
    texts = np.array(["very good", "bad film", "good film", "very very bad", "film"])
    return pd.DataFrame({"review": texts[row % 5], "age": 40 + 9 * np.sin(row)})


def visits(n_rows):
    return pd.DataFrame({"age": 40 + 9 * np.sin(np.arange(n_rows))})


def scored(n_rows):
    return visits(n_rows).assign(score=0.5 + 0.4 * np.cos(3 * np.arange(n_rows)))


def write_pictures(folder, n_rows):
    image = pytest.importorskip("PIL.Image")
    for row in range(n_rows):
        pixels = (np.arange(12).reshape(2, 2, 3) * (row + 3) * 7) % 100 + 150 * (row % 2)
        image.fromarray(pixels.astype(np.uint8)).save(folder / f"{row}.png")
    return [f"{row}.png" for row in range(n_rows)]


def from_the_command(name, folder, table):
    (folder / "new.csv").write_text(table, encoding="utf-8")
    with pytest.raises(SystemExit, match=r"^0$"):
        main(["predict", str(SAVED / name), str(folder / "new.csv"), "-o", str(folder / "out.csv")])
    return pd.read_csv(folder / "out.csv").iloc[:, -1]


def from_pictures(name, folder):
    pytest.importorskip("torch")
    return from_the_command(name, folder, "\n".join(["path", *write_pictures(folder, 4)]))


def from_reviews(name, folder):
    pytest.importorskip("transformers")
    return load(SAVED / name).decision_function(reviews(5))


def from_pairs(name, folder):
    return load(SAVED / name).decision_function(reviews(5).assign(reply="the plot"))


def from_tuned_pictures(name, folder):
    pytest.importorskip("transformers")
    return from_pictures(name, folder)


OUTPUTS = {
    # Fitted in Python, on a frame with a column of IDs and one of booleans.
    "schema-classifier-v1": lambda name, folder: from_the_command(
        name, folder, "age,smokes\n35,yes\n48,no\n"
    ),
    "command-table-v1": lambda name, folder: from_the_command(name, folder, ORDERS),
    "command-images-v1": from_pictures,
    "sparse-regressor-v1": lambda name, folder: load(SAVED / name).predict(counts(6)),
    "plain-regressor-v1": lambda name, folder: load(SAVED / name).predict(visits(6)) - 1.7e9,
    "encoder-classifier-v1": from_reviews,
    # With its steps stored, among them a Dense one that the encoder's folder lacks.
    "encoder-steps-v1": from_reviews,
    "tuned-images-v1": from_tuned_pictures,
    # With Words as the nuisance.
    "tuned-texts-v1": from_reviews,
    # Fitted with --base-score, and then adapted.
    "adapted-classifier-v1": lambda name, folder: load(SAVED / name).decision_function(scored(6)),
    # With method, base_score, max_price and pos_label among its settings.
    "settings-classifier-v1": lambda name, folder: load(SAVED / name).decision_function(scored(6)),
    # With keep_nuisance. The last site is new, and gets the fallback's prediction.
    "known-site-classifier-v1": lambda name, folder: load(SAVED / name).decision_function(
        visits(6).assign(site=[1, 2, 3, 1, 2, 9])
    ),
    # With a number as the nuisance, whose edges `monitor` and `adapt` use.
    "sites-classifier-v1": lambda name, folder: load(SAVED / name).decision_function(visits(6)),
    # Fitted with --weight.
    "weighted-classifier-v1": lambda name, folder: load(SAVED / name).decision_function(visits(6)),
    # Fitted with --time and --horizon, and with imputed outcomes at one site.
    "horizon-classifier-v1": lambda name, folder: load(SAVED / name).decision_function(visits(6)),
    # With these sources as the nuisance.
    "length-classifier-v1": from_pairs,
    "overlap-classifier-v1": from_pairs,
    "concepts-classifier-v1": from_pairs,
    # From version 0.1, with patients, a site of one row and a folder in it. Each of those starts with Zz.
    "patients-classifier-v1": lambda name, folder: load(SAVED / name).decision_function(visits(6)),
}


@pytest.mark.parametrize("stem", OUTPUTS)
def test_a_file_still_predicts_the_same(stem, tmp_path, monkeypatch):
    monkeypatch.chdir(SAVED)  # where the encoder's folder is
    monkeypatch.setenv("UNSPUR_CACHE", str(tmp_path / "cache"))
    found = OUTPUTS[stem](f"{stem}.unspur", tmp_path)
    np.testing.assert_allclose(found, np.loadtxt(f"{stem}.txt"), rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize(
    ("stem", "method"),
    [("nurd-classifier-v1", "NuRD"), ("nurd-regressor-v1", "NuRD"), ("plain-regressor-v1", "plain")],
)
def test_a_file_still_gives_its_audit(stem, method):
    model = load(SAVED / f"{stem}.unspur").audit_.to_dict()["model"]
    assert model["name"] == method
    assert (
        model["worst_case"]["value"] <= model["bounded_worst_case"]["value"] <= model["independent"]["value"]
    )


@pytest.mark.parametrize(
    ("stem", "settings"),
    [
        ("plain-regressor-v1", {"method": "plain", "base_score": None, "max_price": None}),
        ("adapted-classifier-v1", {"method": "NuRD", "base_score": ["score"], "pos_label": None}),
        (
            "settings-classifier-v1",
            {"method": "reweighted", "base_score": "score", "max_price": 0.01, "pos_label": "ill"},
        ),
    ],
)
def test_the_parameters_describe_a_loaded_model(stem, settings):
    assert load(SAVED / f"{stem}.unspur").get_params().items() >= settings.items()


def test_an_old_file_still_knows_that_its_nuisance_was_inferred():
    assert load(SAVED / "inferred-classifier-v1.unspur").audit_.to_dict()["inferred"] is not None


def test_an_old_file_is_cleaned_when_it_is_saved_again(tmp_path):
    old = load(path := SAVED / "patients-classifier-v1.unspur")
    old.save(tmp_path / "new")
    before, after = read_model(path), read_model(tmp_path / "new")
    assert all(word in repr(before) for word in ("ZzP0", "Zzlone", "Zzfolder"))
    assert "Zz" not in repr(after) and "Leeds" in repr(after)
    labels = [content["fit"].held_out.label.values for content in (before, after)]
    assert labels[0].sum() == labels[1].sum() and abs(np.corrcoef(labels)[0, 1]) < 0.3
    new = load(tmp_path / "new")
    np.testing.assert_array_equal(new.predict_proba(visits(6)), old.predict_proba(visits(6)))
    assert new.audit_.to_dict() == old.audit_.to_dict()


def test_a_file_still_monitors_and_adapts():
    model = load(SAVED / "adapted-classifier-v1.unspur")
    found = monitor(model, scored(200))
    assert found.verdict == "unfamiliar rows" or found.interval[0] <= found.estimate <= found.interval[1]
    assert model.adapt(scored(200)).predict(scored(3)).shape == (3,)


def test_a_file_uses_the_batch_s_nuisance_or_says_why_it_cannot():
    rows = visits(200).assign(dose=np.cos(np.arange(200)))
    model = load(SAVED / "sites-classifier-v1.unspur")
    assert monitor(model, rows).to_dict()["rows_with_nuisance"] == 200
    old = load(SAVED / "settings-classifier-v1.unspur")
    found, without = (monitor(old, X).to_dict() for X in (scored(200).assign(nuisance="a"), scored(200)))
    assert found["estimate"] == without["estimate"] and "Fit it again" in found["notes"][-1]


def test_a_released_file_is_monitored_with_a_reference_and_says_why_it_cannot_adapt():
    model = load(SAVED / "sparse-regressor-v1.unspur")
    X, y = counts(300), model.predict(counts(300)) + np.sin(np.arange(300))
    for work in (partial(monitor, model), model.adapt):
        with pytest.raises(UnspurError, match=r"reference=.*fit it again"):
            work(X)
    found = monitor(model, X, reference=(X, y, np.arange(300) % 2))
    assert found.verdict == "no shift found"
    assert found.estimate == pytest.approx(r2_score(y, model.predict(X)), abs=0.05)


def test_every_record_and_every_note_on_the_training_files_is_in_some_file(monkeypatch):
    pytest.importorskip("unspur.neural", exc_type=ImportError)
    tags, decode = set(), model_file._decode_record
    monkeypatch.setattr(
        model_file, "_decode_record", lambda node, rest: tags.add(node["tag"]) or decode(node, rest)
    )
    notes = {key for path in SAVED.glob("*.unspur") for key in read_model(path).get("reading", ())}
    # Other tests register records of their own.
    assert tags == {tag for tag, kind in CLASS_OF_TAG.items() if kind.__module__.startswith("unspur.")}
    assert notes == set(TrainingFiles.__annotations__)


def test_a_later_setting_of_an_encoder_asks_for_an_upgrade(tmp_path):
    pytest.importorskip("torch")
    content = read_model(SAVED / "encoder-classifier-v1.unspur")
    content["settings"]["encoder"]["pairs"].append(("later", 1))
    write_model(tmp_path / "model", content)
    with pytest.raises(UnspurError, match=r"'later'.*Upgrade unspur"):
        load(tmp_path / "model")


@pytest.mark.parametrize(
    ("name", "source"),
    [
        ("length", Length(columns=["review"])),
        ("overlap", Overlap(columns=["review", "reply"])),
        ("concepts", Concepts(["good film"], model="tiny-encoder", columns=["review"])),
    ],
)
def test_a_file_keeps_its_source(name, source):
    saved = load(SAVED / f"{name}-classifier-v1.unspur").nuisance
    assert (type(saved), saved.get_params()) == (type(source), source.get_params())
