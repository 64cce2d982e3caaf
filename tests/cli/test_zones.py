"""Times mean the same to a model by every route."""

import numpy as np
import pandas as pd
import pytest

from unspur import NuRDClassifier, load, read_table
from unspur._tables import ColumnFormat, TableFormat, read, sources

pytestmark = pytest.mark.filterwarnings("ignore::unspur.UnspurWarning")
HOURS = np.random.default_rng(0).integers(24 * 365, size=200)
IN_PARIS = pd.Series(pd.Timestamp("2024", tz="Europe/Paris") + pd.to_timedelta(HOURS, "h"), name="time")
BY_DAY, SITE = IN_PARIS.dt.hour.between(8, 19).astype(int), HOURS // 24 % 2


def fitted(column, y=BY_DAY):
    return NuRDClassifier("linear", cv=2, random_state=0).fit(column.to_frame(), y, nuisance=SITE)


def saved(column, name):
    frame = column.to_frame().assign(other=1)
    frame.to_parquet(name) if name.endswith("parquet") else frame.to_csv(name, index=False)
    return name


def from_the_command(cli, name):
    assert cli(f"predict m {name} -o out.parquet").code == 0
    return pd.read_parquet("out.parquet").probability_1


@pytest.mark.parametrize("trained_by", ["python", "command"])
def test_a_zoned_model_takes_times_in_any_zone_and_any_file(cli, monkeypatch, trained_by):
    if trained_by == "python":
        fitted(IN_PARIS).save("m")
    else:
        IN_PARIS.to_frame().assign(y=BY_DAY, site=SITE).to_parquet("t.parquet")
        assert cli("fit t.parquet --label y --nuisance site --learner linear --strength 0 -o m").code == 0
    model = load("m")
    expected = model.predict_proba(IN_PARIS.to_frame())[:, 1]
    assert np.mean((expected > 0.5) == BY_DAY) > 0.95
    monkeypatch.setattr(sources, "BLOCK_BYTES", 2000)
    for column in (IN_PARIS, IN_PARIS.dt.tz_convert("Asia/Tokyo"), IN_PARIS.dt.tz_localize(None)):
        for name in (saved(column, "new.parquet"), saved(column, "new.csv")):
            np.testing.assert_allclose(model.predict_proba(read_table(name))[:, 1], expected)
            np.testing.assert_allclose(from_the_command(cli, name), expected)


def test_a_model_without_a_zone_reads_the_clock_as_written(cli):
    model = fitted(IN_PARIS.dt.tz_localize(None))
    model.save("m")
    for name in (saved(IN_PARIS, "new.parquet"), saved(IN_PARIS, "new.csv")):
        np.testing.assert_allclose(
            from_the_command(cli, name), model.predict_proba(IN_PARIS.to_frame())[:, 1]
        )


def test_a_model_that_learned_in_utc_still_gets_utc(cli):
    like = TableFormat(("time", "other"), True, {"time": ColumnFormat("date")})
    found = read(saved(IN_PARIS, "new.parquet"), like=like).frame.time
    assert found.tolist() == IN_PARIS.dt.tz_convert(None).tolist()


@pytest.mark.parametrize(
    ("zone", "name", "kept"),
    [
        ("Europe/Paris", "t.parquet", "Europe/Paris"),
        ("Asia/Tokyo", "t.csv", "UTC+09:00"),
        ("Europe/Paris", "t.csv", "UTC"),
    ],
)
def test_the_reader_keeps_the_zone_over_all_blocks(cli, monkeypatch, zone, name, kept):
    column = IN_PARIS.sort_values().dt.tz_convert(zone)
    monkeypatch.setattr(sources, "BLOCK_BYTES", 2000)
    for found in (read_table(saved(column, name)).time, read_table(name, missing="-1").time):
        assert (str(found.dt.tz), found.tolist()) == (kept, column.tolist())


@pytest.mark.parametrize("unit", ["M", "Q", "W"])
def test_a_period_is_a_date(cli, unit):
    periods = IN_PARIS.dt.tz_localize(None).dt.to_period(unit).mask(HOURS % 50 == 0)
    model = fitted(periods.astype(object), (HOURS > 24 * 182).astype(int))
    assert model.feature_kinds_ == {"time": "date"}
    model.save("m")
    expected = model.predict_proba(periods.dt.to_timestamp().to_frame())[:, 1]
    assert read_table(saved(periods, "new.parquet")).time.tolist() == periods.dt.to_timestamp().tolist()
    for name in ("new.parquet", saved(periods, "new.csv")):
        np.testing.assert_allclose(model.predict_proba(read_table(name))[:, 1], expected)
        np.testing.assert_allclose(from_the_command(cli, name), expected)
