"""Cohorts with censored outcomes, each with a site or a period on which its follow-up depends."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from ..common.data import data_file

YEAR = 365.25


class Cohort(NamedTuple):
    X: pd.DataFrame
    y: np.ndarray  # a record array of (event, time)
    site: np.ndarray
    horizon: float

    def take(self, rows: np.ndarray) -> "Cohort":
        return Cohort(self.X.iloc[rows], self.y[rows], self.site[rows], self.horizon)


def outcome(event, time) -> np.ndarray:
    return np.rec.fromarrays([np.asarray(event, bool), np.asarray(time, float)], names="event,time")


def stroke() -> Cohort:
    table = pd.read_csv(data_file("stroke_trial/survival.csv.gz"))
    X = table.drop(columns=["HOSPNUM", "COUNTRY", "RDATE", "days", "died"])
    return Cohort(X, outcome(table["died"], table["days"]), table["COUNTRY"].to_numpy(object), 150)


def rotterdam(years: int) -> Cohort:
    table = pd.read_csv(data_file("survival_cohorts/rotterdam.csv"))
    X = table[["age", "meno", "size", "grade", "nodes", "pgr", "er", "hormon", "chemo"]]
    periods = pd.cut(table["year"], [0, 1985, 1987, 1989, 1993], labels=["to 85", "86-87", "88-89", "90-93"])
    return Cohort(X, outcome(table["death"], table["dtime"]), periods.to_numpy(object), years * YEAR)


def recurrence() -> tuple[Cohort, Cohort]:
    """Recurrence or death by five years: in Rotterdam's node-positive patients, and in the German trial."""
    table = pd.read_csv(data_file("survival_cohorts/rotterdam.csv"))
    # Follow-up for recurrence may end before a death, which then does not count.
    event = (table["recur"] == 1) | ((table["death"] == 1) & (table["dtime"] == table["rtime"]))
    columns = ["age", "meno", "size", "grade", "nodes", "pgr", "er", "hormon"]
    train = Cohort(table[columns], outcome(event, table["rtime"]), rotterdam(5).site, 5 * YEAR)
    trial = pd.read_csv(data_file("survival_cohorts/gbsg.csv"))
    trial["size"] = pd.cut(trial["size"], [0, 20, 50, np.inf], labels=["<=20", "20-50", ">50"]).astype(str)
    test = Cohort(trial[columns], outcome(trial["status"], trial["rfstime"]), np.zeros(len(trial)), 5 * YEAR)
    return train.take(np.flatnonzero(table["nodes"] > 0)), test


def flchain() -> Cohort:
    table = pd.read_csv(data_file("survival_cohorts/flchain.csv"))
    X = table.drop(columns=["sample.yr", "futime", "death", "chapter"])
    years = table["sample.yr"].astype(int).astype(str).to_numpy(object)
    return Cohort(X, outcome(table["death"], table["futime"]), years, 12 * YEAR)


COHORTS = {
    "stroke": stroke,
    "rotterdam-5": lambda: rotterdam(5),
    "rotterdam-10": lambda: rotterdam(10),
    "flchain": flchain,
}
