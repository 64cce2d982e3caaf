"""Labels that a spreadsheet or a terminal would act on go out harmless, and are known when they come back."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from unspur.metrics import worst_case_score


@pytest.mark.parametrize("labels", [("+ve", "-ve"), ("=ill", "\x1b[2Jwell\x9b")])
def test_audit_reads_what_predict_writes(cli, table, labels):
    rows = table(300, association=0.6)[["signal", "site", "income"]]
    rows["income"] = np.where(rows.income == ">50K", *labels)
    rows.to_csv("data.csv", index=False)
    fit = cli("fit data.csv --label income --nuisance site -o m --learner linear --strength 0")
    predicted = cli("predict m data.csv --keep income site signal")
    Path("out.csv").write_text(predicted.out, encoding="utf-8")
    written = pd.read_csv("out.csv")
    expected = worst_case_score(rows.income, written.prediction, nuisance=rows.site)
    assert expected > 0.7

    columns = " ".join(f"'{name}'" for name in written.columns[-2:])
    asked = "out.csv --label income --nuisance site --prediction"
    audits = [
        cli(f"audit {words} --json")
        for words in (f"{asked} prediction", f"{asked} {columns}", "out.csv --model m")
    ]
    scores = [json.loads(audit.out)["model"]["worst_case"]["value"] for audit in audits]
    assert scores == pytest.approx([expected] * 3, abs=0.03)
    assert not {"\x1b", "\x9b"} & set("".join(run.out + run.err for run in (fit, predicted, *audits)))
