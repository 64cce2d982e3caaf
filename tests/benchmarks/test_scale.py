from benchmarks.common.results import Results
from benchmarks.scale import report
from benchmarks.scale.jobs import long_fit


def test_the_plain_fit_takes_the_shortcut_and_unspur_does_not():
    plain, ours = (
        long_fit(method, "built-in", "straight", 1500, 0.9, 1, 100) for method in ("plain", "unspur")
    )
    assert plain["train_like"] > ours["train_like"] > ours["worst_case"] > plain["worst_case"] + 0.15


def test_costs_are_shown_as_multiples_of_the_plain_fit():
    case = {"section": "fit", "learner": "built-in", "family": "bent", "association": 0.9, "threads": 1}
    figures = {
        "plain": {"seconds": [10], "megabytes": [100]},
        "unspur": {"seconds": [19], "megabytes": [201], "worst_case": [0.70]},
    }
    rows = [{"settings": case | {"method": m, "rows": 10}, "figures": f} for m, f in figures.items()]
    table = report.tables(Results({}, rows))["million"]
    assert (
        "| built-in | bent, 90% | 19 s (1.90×) | 201 MB (2.01×) | not run (not run) | not run | 70.0 |"
        in table
    )
