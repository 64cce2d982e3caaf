"""Public files whose quirks have misled other tools, through fit and predict."""

import gzip
import io
import re
from pathlib import Path

import pandas as pd
import pytest

import unspur

QUICK = "--learner linear --strength 1 -o m"
ADULT = "age,work,weight,school,years,marital,job,family,race,sex,gain,loss,hours,country,income"
HEART = "age,sex,cp,trestbps,chol,fbs,restecg,thalach,exang,oldpeak,slope,ca,thal,num"


@pytest.fixture
def sample(cli, data_dir):
    """Copy a file's first line and every so many of the others, byte for byte, into the working folder."""

    def copy(path, step=1, stop=None):
        source = data_dir / path
        unpack, pack = (gzip.decompress, gzip.compress) if source.suffix == ".gz" else (bytes, bytes)
        first, *lines = unpack(source.read_bytes()).splitlines(keepends=True)
        Path(source.name).write_bytes(pack(b"".join([first, *lines[:stop:step]])))
        return source.name

    return copy


def done(result):
    assert result.code == 0, result.err
    return result


def cells(result):
    return pd.read_csv(io.StringIO(done(result).out), dtype=str, keep_default_na=False)


def levels(name):
    model = unspur.load("m")
    encoded = [key for key, kind in model.feature_kinds_.items() if kind in ("category", "date", "text")]
    part = model.result_.fit.predictor.encoder.parts[encoded.index(name)]
    return {*part.levels, *part.pooled}


def test_adult_with_names(cli, sample):
    files = f"{sample('adult/adult.data', stop=999)} {sample('adult/adult.test', stop=500)}"
    fit = f"fit {files} --names {ADULT} --label income --nuisance sex {QUICK}"
    refused = cli(fit)
    assert refused.code == 2
    assert "'>50K.' and '>50K'" in refused.err

    result = done(cli(f"{fit} --merge-labels"))
    assert "rows 1,500" in result.text
    assert "--skip-rows" in result.err
    assert unspur.load("m").classes_.tolist() == ["<=50K", ">50K"]
    assert {"Private", ""} <= levels("work")
    assert "?" not in levels("work")

    output = cells(cli("predict m adult.test --keep income"))
    assert len(output) == 500
    assert (output["income"].str.strip(" .") == output["prediction"]).mean() > 0.78


def test_adult_with_numbered_columns(cli, sample):
    name = sample("adult/adult.data", stop=499)
    result = done(cli(f"fit {name} --label column_15 --nuisance column_10 {QUICK}"))
    assert "rows 500" in result.text
    assert "--header" in result.err


def test_sentences_with_unbalanced_quotes_are_all_read(cli, sample):
    imdb, yelp = (sample(f"sentiment_sentences/{site}_labelled.txt") for site in ("imdb", "yelp"))
    result = done(cli(f"fit {imdb} {yelp} --names sentence liked --label liked --nuisance file {QUICK}"))
    assert "rows 2,000" in result.text
    lines = Path(imdb).read_text(encoding="utf-8").rstrip("\n").split("\n")
    done(cli(f"predict m {imdb} --keep sentence -o p.parquet"))
    kept = pd.read_parquet("p.parquet")["sentence"].str.strip().tolist()
    assert len(kept) == 1000
    assert kept == [line.split("\t")[0].strip() for line in lines]


def test_diabetes_codes_and_ids(cli, sample):
    name = sample("diabetes_130/diabetic_data.csv.gz", stop=1500)
    result = done(cli(f"fit {name} --label readmitted --nuisance gender {QUICK}"))
    assert "None" in levels("A1Cresult")
    assert "" in levels("race")
    assert "?" not in levels("race")
    assert {"V57", "428", "250.83"} <= levels("diag_1")
    assert re.findall(r"Left out '(\w+)' as an ID", result.err) == ["encounter_id", "patient_nbr"]
    assert re.findall(r"add --group (\w+)", result.err) == ["patient_nbr"]
    assert "encounter_id" not in unspur.load("m").feature_kinds_


def test_heart_with_one_file_a_hospital(cli, sample):
    hospitals = ("cleveland", "hungarian", "switzerland", "va")
    files = " ".join(sample(f"heart_disease/processed.{name}.data") for name in hospitals)
    result = done(cli(f"fit {files} --names {HEART} --label num --nuisance file sex {QUICK}"))
    assert "rows 920" in result.text
    model = unspur.load("m")
    assert model.nuisance_kinds_ == {"file": "category", "sex": "category"}
    assert set(model.feature_kinds_.values()) == {"number"}
    assert "file" not in model.feature_kinds_

    output = cells(cli(f"predict m {files} --file-column hospital --keep hospital"))
    assert output["hospital"].value_counts(sort=False).tolist() == [303, 294, 123, 200]

    # Cleveland writes 1.0 where the others write 1.
    done(cli(f"fit {files} --names {HEART} --label sex --nuisance file {QUICK}"))
    assert unspur.load("m").classes_.tolist() == [0, 1]


def test_wine_with_quoted_names(cli, sample):
    files = " ".join(sample(f"wine_quality/winequality-{colour}.csv", 8) for colour in ("red", "white"))
    done(cli(f"fit {files} --label quality --task regression --nuisance file --drop 'Fixed Acidity' {QUICK}"))
    kinds = unspur.load("m").feature_kinds_
    assert (len(kinds), set(kinds.values())) == (10, {"number"})
    assert "volatile acidity" in kinds


def test_bank_with_semicolons(cli, sample):
    name = sample("bank_marketing/bank-full.csv", 50)
    assert "rows 905" in done(cli(f"fit {name} --label y --nuisance housing {QUICK}")).text
    assert unspur.load("m").classes_.tolist() == ["no", "yes"]
    assert unspur.load("m").feature_kinds_["balance"] == "number"
    assert "admin." in levels("job")


def test_bike_counts_that_add_up_to_the_label(cli, sample):
    fit = f"fit {sample('bike_sharing/hour.csv', 17)} --label cnt --nuisance season {QUICK}"
    notes = done(cli(fit)).err
    assert "rests mainly on 'registered', 'casual'." in notes
    assert "Left out 'instant' as an ID" in notes
    assert "nearly perfect" not in done(cli(f"{fit} --drop casual registered")).err
