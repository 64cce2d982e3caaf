"""The keys of the JSON that docs/audit.md promises."""

import re
from pathlib import Path

import pytest

from unspur import audit, compare

pytestmark = pytest.mark.filterwarnings("ignore::unspur.UnspurWarning")
PROMISED = {
    "": "version unspur confidence constant_worst_case",
    "verdict": "code is_conditional",
    "metric": "name",
    "data": "rows task label nuisance",
    "model": "name today independent reversed bounded_worst_case worst_case",
    "model.today": "value low high",
    "model.worst_case": "is_figure",
    "model.bounded_worst_case": "is_figure",
    "model.curve[]": "relative_association value low high",
    "model.cells[]": "label nuisance rows score",
    "leakage": "dependence p_value is_found",
    "comparison": "models recommended gain_today gain_bounded_worst_case gain_worst_case is_coarse",
    "comparison.known_nuisance": "is_used gain_today gain_bounded_worst_case",
    "threshold": "sensitivity value",
    "validation": "model by threshold sites pooled heterogeneity decision_curve",
    "validation.pooled": "name rows events auc observed_over_expected calibration_slope brier sensitivity "
    "specificity ppv npv",
    "validation.heterogeneity.auc": "sites scale tau_squared i_squared mean prediction",
    "validation.decision_curve[]": "threshold model treat_all",
    "across": "models recommended",
    "across.models[]": "name mean forecast sites",
}


def test_the_page_lists_the_promised_keys():
    page = (Path(__file__).parents[2] / "docs" / "audit.md").read_text(encoding="utf-8")
    section = page.partition("## Keys of the JSON")[2].partition("\n## ")[0]
    listed = {}
    for under, keys in re.findall(r"^\| (?:`(.+?)` )?\| (`.+?`) \|", section, re.MULTILINE):
        listed.setdefault(under, []).extend(re.findall(r"\w+", keys))
    assert listed == {under: keys.split() for under, keys in PROMISED.items()}


@pytest.mark.parametrize("is_comparison", [False, True])
def test_a_report_has_them(clinic, is_comparison):
    frame, y = clinic(400)
    if is_comparison:
        summary = compare(frame, y, nuisance="site", across=frame.index % 2, estimator="linear").to_dict()
    else:
        summary = audit(y, (frame.scanner > 1.5).astype(int), nuisance=frame.site).to_dict()
    for under, keys in PROMISED.items():
        node, steps = summary, re.findall(r"\w+|\[\]", under)
        if under.startswith(("comparison", "threshold", "validation", "across")) and not is_comparison:
            assert summary[steps[0]] is None
            continue
        for step in steps:
            node = node[0 if step == "[]" else step]
        assert set(keys.split()) <= set(node), under
    assert (summary["version"], summary["confidence"], summary["constant_worst_case"]) == (1, 0.9, 0.5)
    assert summary["verdict"]["is_conditional"] is False
    assert [summary["model"]["curve"][end]["relative_association"] for end in (0, -1)] == [1, -1]
