"""The real data sets, read with plain pandas so that no figure depends on unspur's own reader."""

import csv
import gzip
import os
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from .paths import CACHE, ROOT

_ADULT_COLUMNS = (
    "age,workclass,fnlwgt,education,education-num,marital-status,occupation,relationship,race,sex,"
    "capital-gain,capital-loss,hours-per-week,native-country,income"
)
_HEART_COLUMNS = "age,sex,cp,trestbps,chol,fbs,restecg,thalach,exang,oldpeak,slope,ca,thal,num"
HOSPITALS = ("cleveland", "hungarian", "switzerland", "va")
MINILM = "sentence-transformers/all-MiniLM-L6-v2"
DINOV2 = "facebook/dinov2-small"


class Table(NamedTuple):
    """Raw features, which never include the nuisance."""

    X: pd.DataFrame
    y: np.ndarray
    z: np.ndarray
    groups: np.ndarray | None = None


class Images(NamedTuple):
    X: np.ndarray  # uint8, (n, height, width)
    y: np.ndarray
    z: np.ndarray
    groups: np.ndarray


def data_file(relative: str) -> Path:
    path = Path(os.environ.get("UNSPUR_DATA", ROOT.parent / "shared" / "data")) / relative
    if not path.is_file():
        raise FileNotFoundError(
            f"{path} is not there. Set UNSPUR_DATA to the folder that benchmarks/README.md describes."
        )
    return path


@cache
def adult() -> Table:
    options = {"names": _ADULT_COLUMNS.split(","), "skipinitialspace": True, "comment": "|"}
    parts = [pd.read_csv(data_file(f"adult/adult.{part}"), **options) for part in ("data", "test")]
    frame = pd.concat(parts, ignore_index=True)
    y, z = frame.pop("income").str.startswith(">50K"), frame.pop("sex") == "Male"
    return Table(frame.drop(columns="fnlwgt"), y.to_numpy(int), z.to_numpy(int))


@cache
def bank_by_month() -> Table:
    frame = pd.read_csv(data_file("bank_marketing/bank-full.csv"), sep=";")
    y, z = frame.pop("y") == "yes", frame.pop("month")
    # A call's duration is known only once its outcome is.
    return Table(frame.drop(columns="duration"), y.to_numpy(int), z.to_numpy(object))


@cache
def bank() -> Table:
    X, y, month, _ = bank_by_month()
    return Table(X, y, np.isin(month, ["may", "jun", "jul", "aug"], invert=True).astype(int))


def stroke_file() -> pd.DataFrame:
    return pd.read_csv(data_file("stroke_trial/stroke.csv.gz"))


@cache
def stroke() -> Table:
    frame = stroke_file()
    y, z = frame.pop("dead_or_dependent_6m"), frame.pop("COUNTRY")
    return Table(frame.drop(columns=["HOSPNUM", "RDATE"]), y.to_numpy(int), z.to_numpy(object))


@cache
def icu() -> Table:
    frame = pd.read_csv(data_file("icu_mortality/icu.csv.gz"))
    y, z = frame.pop("died"), frame.pop("ICUType").astype(str)
    return Table(frame.drop(columns=["set", "RecordID"]), y.to_numpy(int), z.to_numpy(object))


@cache
def income() -> Table:
    """The state was reconstructed from the rows' order and birthplaces."""
    frame = pd.read_csv(data_file("acs_income/acs_income_2018.csv.gz"))
    y, z = frame.pop("income_over_50k"), frame.pop("state")
    return Table(frame, y.to_numpy(int), z.to_numpy(object))


@cache
def hours_worked() -> Table:
    X, _, state, _ = income()
    return Table(X.drop(columns="WKHP"), X["WKHP"].to_numpy(float), state)


@cache
def forum() -> Table:
    frame = pd.read_csv(data_file("hate_sentences/sentences.csv.gz"), keep_default_na=False)
    return Table(frame[["text"]], (frame["label"] == "hate").to_numpy(int), frame["identity_term"].to_numpy())


@cache
def wine() -> Table:
    parts = [
        pd.read_csv(data_file(f"wine_quality/winequality-{color}.csv"), sep=";").assign(white=white)
        for white, color in enumerate(["red", "white"])
    ]
    frame = pd.concat(parts).drop_duplicates(ignore_index=True)
    y, z = frame.pop("quality") >= 6, frame.pop("white")
    return Table(frame, y.to_numpy(int), z.to_numpy(int))


@cache
def reviews() -> Table:
    options = {"sep": "\t", "names": ["text", "positive"], "quoting": csv.QUOTE_NONE}
    parts = [
        pd.read_csv(data_file(f"sentiment_sentences/{site}_labelled.txt"), **options).assign(yelp=yelp)
        for yelp, site in enumerate(["amazon_cells", "yelp"])
    ]
    frame = pd.concat(parts).drop_duplicates("text", ignore_index=True)
    return Table(frame[["text"]], frame["positive"].to_numpy(int), frame["yelp"].to_numpy(int))


@cache
def review_sentences() -> pd.DataFrame:
    """The distinct sentences of the film reviews, each with its review's sentiment."""
    frame = pd.read_csv(data_file("revised_reviews/reviews.csv.gz"))
    text = frame["Text"].str.split(r"(?<=[.!?])\s+|(?:<br />)+", regex=True)
    sentences = pd.DataFrame({"text": text, "positive": frame["Sentiment"] == "Positive"}).explode("text")
    return sentences[sentences["text"] != ""].astype({"text": str}).drop_duplicates("text", ignore_index=True)


@cache
def bike() -> Table:
    frame = pd.read_csv(data_file("bike_sharing/hour.csv"))
    y, z, day = np.log(frame.pop("cnt")), frame.pop("temp"), pd.factorize(frame.pop("dteday"))[0]
    return Table(
        frame.drop(columns=["instant", "atemp", "casual", "registered"]), y.to_numpy(), z.to_numpy(), day
    )


@cache
def heart() -> Table:
    """The nuisance is the hospital's place in HOSPITALS."""
    options = {"names": _HEART_COLUMNS.split(","), "na_values": "?"}
    parts = [
        pd.read_csv(data_file(f"heart_disease/processed.{name}.data"), **options).assign(hospital=number)
        for number, name in enumerate(HOSPITALS)
    ]
    frame = pd.concat(parts, ignore_index=True)
    frame["chol"] = frame["chol"].replace(0, np.nan)
    y, z = frame.pop("num") > 0, frame.pop("hospital")
    return Table(frame, y.to_numpy(int), z.to_numpy(int))


@cache
def mnist(part: str) -> tuple[np.ndarray, np.ndarray]:
    """The images and digits of "train" or "t10k"."""

    def read(name: str, header: int) -> np.ndarray:
        content = gzip.decompress(data_file(f"mnist/{part}-{name}-ubyte.gz").read_bytes())
        return np.frombuffer(content, np.uint8, offset=header)

    return read("images-idx3", 16).reshape(-1, 28, 28), read("labels-idx1", 8).astype(int)


@cache
def chest_xrays() -> Images:
    """64 × 64. The label is pneumonia, the nuisance is Guangzhou, and the groups are patients."""
    frame = pd.read_csv(data_file("chest_xray/metadata.csv"))
    with np.load(data_file("chest_xray/images.npz")) as archive:
        images = archive["images"]
    y, z = frame["label"], frame["source"] == "guangzhou"
    return Images(images, y.to_numpy(int), z.to_numpy(int), pd.factorize(frame["patient_id"])[0])


@cache
def small_xrays() -> Images:
    """The same at 32 × 32."""
    blocks = chest_xrays().X.reshape(-1, 32, 2, 32, 2)
    return chest_xrays()._replace(X=blocks.mean(axis=(2, 4), dtype=np.float32).round().astype(np.uint8))


@cache
def review_vectors() -> np.ndarray:
    return _vectors(MINILM, reviews().X["text"].tolist(), batch_size=64)


@cache
def xray_vectors() -> np.ndarray:
    return _vectors(DINOV2, chest_xrays().X, image_size=112)


def _vectors(model: str, rows: list[str] | np.ndarray, **settings: int) -> np.ndarray:
    # Imported late: most benchmarks run without torch.
    from unspur.neural import PretrainedEncoder

    return PretrainedEncoder(model, cache=CACHE, **settings).transform(rows).astype(float)
