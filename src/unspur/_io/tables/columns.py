"""Give a column of text its type, where that loses nothing."""

import pandas as pd

_MISSING = ["", "?"]
# Among words these may be real values: Namibia, sodium, no treatment.
_MISSING_AMONG_NUMBERS = ["na", "n/a", "#n/a", "nan", "nat", "null", "none"]
# No leading zeros and at most 18 digits: 007 and longer runs are codes, which a number would alter.
_NUMBER = r"[+-]?(?:(?:(?:0|[1-9][0-9]{0,17})(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?|[iI]nf)"
_DATE = r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?:Z|[+-]\d\d:?\d\d)?)?"


def typed(cells: pd.Series) -> pd.Series:
    cells = cells.str.strip()
    text = cells.mask(cells.isin(_MISSING))
    values = text.mask(cells.str.lower().isin(_MISSING_AMONG_NUMBERS))
    present = values.dropna()
    if present.empty:
        return text if text.notna().any() else text.astype("float64")
    if present.str.fullmatch(_NUMBER).all():
        whole = len(present) == len(cells) and not present.str.contains("[.eEiI]").any()
        return values.astype(object).astype("int64" if whole else "float64")
    if cells.isin(["True", "False"]).all():
        return cells == "True"
    if present.str.fullmatch(_DATE).all():
        dates = pd.to_datetime(values, format="ISO8601", errors="coerce", utc=True).dt.tz_localize(None)
        if dates.count() == len(present):
            return dates
    return text
