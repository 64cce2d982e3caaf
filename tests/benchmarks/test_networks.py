from benchmarks.common.results import Results
from benchmarks.networks import report


def test_the_table_shows_each_methods_seeds_and_what_was_not_run():
    row = {"settings": {"section": "gaussians", "method": "nurd"}, "figures": {"held": [0.66, 0.60]}}
    table = report.tables(Results({}, [row]))["methods"]
    assert "| Gaussians | **NuRD** | not run | not run | 63.0 ± 3.0 |  | 2 |" in table
    assert "| X-rays | DFR | not run | not run | not run | not run | 0 |" in table
