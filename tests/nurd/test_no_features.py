"""A fit in which every column is an ID or constant is refused."""

import pytest
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from unspur import NuRDClassifier, UnspurError
from unspur._cli import main


@pytest.fixture
def rows(clinic):
    frame, y = clinic(200, 0.7)
    return frame[["site"]].assign(path=[f"scans/{row}.nii" for row in range(200)], dose=1.5), y


def test_in_python(rows):
    with pytest.raises(UnspurError, match="No feature is left: 'path' is an ID, 'dose' is constant"):
        NuRDClassifier(nuisance="site").fit(*rows)


@pytest.mark.filterwarnings("ignore::unspur.UnspurWarning")
def test_a_user_s_own_learner_may_read_such_a_column(rows):
    letters = make_column_transformer((CountVectorizer(analyzer="char"), "path"))
    NuRDClassifier(make_pipeline(letters, LogisticRegression()), nuisance="site", strength=0).fit(*rows)


@pytest.mark.parametrize("learner", ["auto", "network"])
def test_in_the_shell(rows, tmp_path, capsys, learner):
    data, model = tmp_path / "t.csv", tmp_path / "m"
    rows[0].assign(y=rows[1], row_id=range(200)).to_csv(data, index=False)
    with pytest.raises(SystemExit, match="2"):
        main(["fit", str(data), "--label", "y", "--nuisance", "site", "--learner", learner, "-o", str(model)])
    assert (
        "No feature is left: 'path' is an ID, 'dose' is constant, 'row_id' is an ID"
        in capsys.readouterr().err
    )
    assert not model.exists()
