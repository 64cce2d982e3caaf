"""Heart disease in four hospitals: what the audit and NuRD do within them, and for a new one.

    UNSPUR_DATA=path/to/data python examples/heart_disease.py

docs/heart-disease.md says where the data comes from, and reads the output.
"""

import os
import sys
import warnings
from pathlib import Path

import pandas as pd
from sklearn.base import clone
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score, roc_auc_score
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import unspur

NAMES = "age sex cp trestbps chol fbs restecg thalach exang oldpeak slope ca thal num"
LEARNER = make_pipeline(SimpleImputer(add_indicator=True), StandardScaler(), LogisticRegression())
FOLDS = StratifiedKFold(5, shuffle=True, random_state=0)


def read_hospitals(folder):
    files = sorted(Path(folder, "heart_disease").glob("processed.*.data"))
    table = unspur.read_table(files, names=NAMES.split(), file_column="hospital")
    disease = (table.pop("num") > 0).rename("disease")
    hospital = table.pop("hospital").astype(str)
    return table, disease, hospital


def plain_model():
    return clone(LEARNER).set_params(logisticregression__class_weight="balanced")


def audit_plain(X, y, hospital):
    held_out = cross_val_predict(plain_model(), X, y, cv=FOLDS)
    return unspur.audit(y, held_out, nuisance=hospital, X=X)


def leave_each_out(X, y, hospital):
    """Train on three hospitals, and set the audit of those beside the score in the fourth."""
    rows = {}
    for name in hospital.unique():
        seen, new = hospital != name, hospital == name
        plain = plain_model().fit(X[seen], y[seen])
        nurd = unspur.NuRDClassifier(LEARNER, class_prior="balanced", random_state=0)
        nurd.fit(X[seen], y[seen], nuisance=hospital[seen])
        audits = {"plain": audit_plain(X[seen], y[seen], hospital[seen]), "NuRD": nurd.audit_}
        for method, model in {"plain": plain, "NuRD": nurd}.items():
            low, high = audits[method].interval
            rows[name, method] = {
                "audit: today": audits[method].to_frame()["today"].iloc[-1],
                "worst: low": low,
                "worst: high": high,
                "new: score": balanced_accuracy_score(y[new], model.predict(X[new])),
                "new: AUC": roc_auc_score(y[new], model.predict_proba(X[new])[:, 1]),
            }
    return pd.DataFrame.from_dict(rows, orient="index")


def main(folder):
    X, y, hospital = read_hospitals(folder)
    print("1. The plain model, audited\n", audit_plain(X, y, hospital), sep="\n")

    comparison = unspur.compare(X, y, nuisance=hospital, estimator=LEARNER)
    print(
        "\n2. Beside NuRD, within these hospitals\n",
        f"Verdict: {comparison.verdict}. Recommended: {comparison.recommended}",
        sep="\n",
    )
    columns = ["today", "independent", "reversed", "bounded_worst_case", "worst_case", "worst_case_low"]
    print(comparison.to_frame()[columns].round(2).to_string())

    scores = leave_each_out(X, y, hospital)
    print("\n3. In a hospital left out\n", scores.round(2).to_string(), sep="\n")
    print("\nMean over the four", scores.groupby(level=1, sort=False).mean().round(2).to_string(), sep="\n")


if __name__ == "__main__":
    if "UNSPUR_DATA" not in os.environ:
        sys.exit("Set UNSPUR_DATA to the folder that holds heart_disease/ (see docs/heart-disease.md).")
    warnings.simplefilter("once", unspur.UnspurWarning)
    main(os.environ["UNSPUR_DATA"])
