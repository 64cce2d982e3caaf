"""Which class each column of probabilities is for, where the columns have names."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from .._errors import UnspurError, listing, warn
from .._io.safe_text import written_key
from .._io.tables.values import spelling_key

PROBABILITY_OF = "probability_"  # and then the class, as `unspur predict` names its columns
_AROUND_A_CLASS = re.compile(
    r"(?:(?:predict(?:ed|ion)?|pred|y)[_ .])?(?:probability|proba|prob|p|score|class)"
    r"(?:[_ .:](.+)|\((.+)\)|(\d+))|(.+)[_ .](?:probability|proba|prob)",
    re.IGNORECASE | re.DOTALL,
)
_NUMBERED = re.compile(r"\D*(\d+)")


def with_pandas_names(prediction: Any) -> Any:
    """Another library's frame as one of pandas. Of all that `unspur predict` writes, the probabilities."""
    if hasattr(prediction, "to_pandas"):
        prediction = prediction.to_pandas()
    elif isinstance(prediction, Mapping) or getattr(getattr(prediction, "dtype", None), "names", None):
        prediction = pd.DataFrame(prediction)
    if isinstance(prediction, pd.DataFrame) and "prediction" in prediction.columns:
        are_ours = [str(name).startswith(PROBABILITY_OF) for name in prediction.columns]
        return prediction.loc[:, are_ours] if any(are_ours) else prediction
    return prediction


def lone_name(prediction: Any) -> str:
    """The name of a series or of a frame's one column, or else nothing."""
    names = (
        prediction.columns if isinstance(prediction, pd.DataFrame) else [getattr(prediction, "name", None)]
    )
    return names[0] if len(names) == 1 and isinstance(names[0], str) else ""


def class_word(name: str) -> str:
    """The `yes` of `probability_yes`, `prob_yes`, `P(yes)` or `yes_proba`. Any other name is its own word."""
    match = _AROUND_A_CLASS.fullmatch(name)
    return next(filter(None, match.groups())) if match else name


def plain(value: Any) -> Any:
    """Equal for 1, 1.0, "1" and True, and for a text and the harmless form in which it is written."""
    text = str(value)
    if text.lower() in ("true", "false"):
        return float(text.lower() == "true")
    try:
        return float(text) if any(char.isdigit() for char in text) else written_key(text)
    except ValueError:
        return written_key(text)


def class_named(word: str, classes: Sequence[Any]) -> Any:
    """A word for a class need not have its exact spelling, if it fits only one. None if it fits none."""
    for key in (str, plain, lambda name: plain(spelling_key(str(name)))):
        if len(alike := [name for name in classes if key(name) == key(word)]) == 1:
            return alike[0]
    return None


def column_classes(prediction: Any, labels: list[Any], given: Any) -> Any:
    """The class of each column: by its name, or else as `given`. None leaves them in the labels' sorted order."""
    known = labels if given is None else pd.Index(given).tolist()
    if isinstance(prediction, pd.DataFrame) and prediction.shape[1] > 1:
        named = _of_several([str(name) for name in prediction.columns], known, is_given=given is not None)
    else:
        named = _of_one(lone_name(prediction), known)
    if named is not None and given is not None and named != known:
        warn(
            f"`classes` is {_quoted(known)}, but the names of the probabilities say {_quoted(named)}, and were "
            "followed. To go by `classes`, give the probabilities as an array."
        )
    return given if named is None else named


def _of_several(names: list[str], classes: list[Any], is_given: bool) -> list[Any] | None:
    are_numbered = _count_up(names)
    if are_numbered and is_given:
        return None
    are_ours = all(name.startswith(PROBABILITY_OF) for name in names)
    is_partly_named = False
    for words in (names, [class_word(name) for name in names]):
        found = [class_named(word, classes) for word in words]
        matched = [name for name in found if name is not None]
        # A class that these rows lack has a column too.
        may_have_more = not is_given and (are_ours or not are_numbered)
        if len(set(matched)) == len(matched) == len(classes) and (
            len(matched) == len(names) or may_have_more
        ):
            return [
                _like(word, classes) if name is None else name
                for word, name in zip(words, found, strict=True)
            ]
        is_partly_named |= bool(matched)
    if (are_numbered and not are_ours) or (is_given and not is_partly_named):
        return None
    if is_partly_named or (are_ours and not are_numbered):
        raise UnspurError(
            f"The probabilities are named {_quoted(names)}, but the classes are {_quoted(classes)}, so a column "
            f"could be taken for the wrong class. Name one {PROBABILITY_OF}LABEL for each class, or give an array "
            "with `classes`."
        )
    if len(names) == len(classes):
        warn(
            f"The columns {_quoted(names)} name no class, so they were taken as the probabilities of "
            f"{_quoted(classes)}, in that order. Name them {PROBABILITY_OF}LABEL, or give `classes`."
        )
    return None


def _of_one(name: str, classes: list[Any]) -> list[Any] | None:
    """One probability is that of the second class, so the class that it names goes last."""
    if not name or len(classes) != 2:
        return None
    named = class_named(class_word(name), classes)
    if named is None and name.startswith(PROBABILITY_OF):
        warn(
            f"{name!r} names neither of the classes {_quoted(classes)}, so it was taken as the probability of the "
            f"second. Name it {PROBABILITY_OF}LABEL."
        )
    return None if named is None else sorted(classes, key=lambda other: other == named)


def _count_up(names: list[str]) -> bool:
    """Such are the names that libraries make up: 0, 1, 2, or column_1, column_2."""
    numbers = [int(match[1]) for name in names if (match := _NUMBERED.fullmatch(name))]
    starts = (0,) if names[0].isdigit() else (0, 1)
    return any(numbers == list(range(start, start + len(names))) for start in starts)


def _like(word: str, classes: list[Any]) -> Any:
    """The name of a class that no row has, as a number if the others are."""
    value = plain(word)
    if isinstance(classes[0], str) or isinstance(value, str):
        return word
    return int(value) if value.is_integer() else value


def _quoted(values: Sequence[Any]) -> str:
    return listing(map(repr, values))
