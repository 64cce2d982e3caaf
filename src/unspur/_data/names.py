"""What a column's English name suggests. A name may cause a warning or keep an identifier out, and nothing more."""

import re

import numpy as np
import pandas as pd

_PLACE = re.compile(
    r"hosp\w*|sites?|cent(er|re)|clinic|ward|icu|lab|facility|institution|country|state|region|county|city|district|"
    r"location|branch|store|school|scanner|device|machine|batch|plate|source|file|folder|cohort|study"
)
_TIME = re.compile(r"date|year|yr|quarter|season|month|mnth|weekday|day|hour|hr|wave")
_MOST_HOURS = 25  # A column `hr` is an hour only with at most 24 values, and one code for missing.


def name_words(name: str) -> list[str]:
    """The words in lower case, from snake_case or CamelCase."""
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)]


def names_a_place(name: str) -> bool:
    return any(map(_PLACE.fullmatch, name_words(name)))


def names_a_time(name: str, values: np.ndarray | pd.Series) -> bool:
    """False for a rate such as `cigsPerDay`, an age in years, or an `HR` that is a heart rate."""
    words = name_words(name)
    if not words or not _TIME.fullmatch(words[-1]) or {"per", "age"} & set(words):
        return False
    return words[-1] != "hr" or pd.Series(values).nunique() <= _MOST_HOURS
