"""What the audit and NuRD do for a hospital that was left out of training.

    python examples/new_hospital.py path/to/heart_disease

docs/tutorial.md says where the data comes from, and reads the output.
"""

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
    files = sorted(Path(folder).glob("processed.*.data"))
    table = unspur.read_table(files, names=NAMES.split(), file_column="hospital")
    disease = (table.pop("num") > 0).rename("disease")
    hospital = table.pop("hospital").astype(str)
    return table, disease, hospital


def plain_model():
    return clone(LEARNER).set_params(logisticregression__class_weight="balanced")


def audit_plain(X, y, hospital):
    held_out = cross_val_predict(plain_model(), X, y, cv=FOLDS)
    return unspur.audit(y, held_out, nuisance=hospital)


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
    scores = leave_each_out(*read_hospitals(folder))
    means = pd.concat({"mean": scores.groupby(level=1, sort=False).mean()})
    print(pd.concat([scores, means]).round(2).to_string())


if __name__ == "__main__":
    if len(sys.argv) != 2 or not Path(sys.argv[1]).is_dir():
        sys.exit("Give the folder that holds the four processed.*.data files (see docs/tutorial.md).")
    warnings.simplefilter("once", unspur.UnspurWarning)
    main(sys.argv[1])
