"""The forum's table, and the target on it."""

from ..common.results import Results, Target, markdown, mean_and_error, targets_table
from .jobs import METHODS, NUISANCES

_TITLES = {"plain": "plain", "identity_term": "NuRD, `identity_term` named"} | {
    name: f"**NuRD, `Words`**, {name}" for name in NUISANCES
}
_COLUMNS = {
    "today": "today",
    "bounded": "bounded worst case",
    "mentions": "HateCheck: neutral or kind mentions",
    "harmless": "all not hateful, with an identity",
    "hateful": "hateful",
}


def tables(results: Results) -> dict[str, str]:
    bounded = {name: 100 * results.seeds("bounded", method=name).mean() for name in METHODS}
    return {
        "targets": targets_table(
            Target(
                f"`Words`, {name}, points over `identity_term`",
                bounded[name] - bounded["identity_term"],
                -1,
                style="+.1f",
            )
            for name in NUISANCES
        ),
        "forum": markdown(
            ["model", *_COLUMNS.values()],
            (
                [_TITLES[name], *(mean_and_error(results.seeds(each, method=name)) for each in _COLUMNS)]
                for name in METHODS
            ),
        ),
    }
