"""The forum's table."""

from ..common.results import Results, markdown, mean_and_error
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
    return {
        "forum": markdown(
            ["model", *_COLUMNS.values()],
            (
                [_TITLES[name], *(mean_and_error(results.seeds(each, method=name)) for each in _COLUMNS)]
                for name in METHODS
            ),
        ),
    }
