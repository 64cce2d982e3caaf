"""--time and --horizon give what Python gives, and a saved model reads later files in the same way."""

import json
import shlex

import numpy as np
import pandas as pd
import pytest

import unspur

pytestmark = pytest.mark.filterwarnings("ignore::unspur.UnspurWarning")
OUTCOME = "--label status --positive 2 --time days --horizon 300"
FIT = f"fit trial.csv {OUTCOME} --nuisance site --learner linear -o model.unspur"


@pytest.fixture
def trial(tmp_path, monkeypatch):
    """The event is coded as in R: 1 is censored, and 2 is dead."""
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    marker, site = rng.normal(size=800).round(3), rng.choice(["north", "south"], 800)
    time, end = 500 * rng.exponential(np.exp(-marker)), rng.uniform(50, np.where(site == "north", 900, 500))
    table = pd.DataFrame({"marker": marker, "site": site, "status": 1 + (time <= end)})
    table["days"] = np.minimum(time, end).round()
    table.assign(row_id=np.arange(800)).to_csv("trial.csv", index=False)
    return table[["marker", "site"]], table[["status", "days"]]


def test_a_fit_and_the_later_commands_use_the_times(cli, trial):
    X, y = trial
    expected = unspur.compare(X, y, nuisance="site", horizon=300, pos_label=2, estimator="linear").to_dict()
    assert json.loads(cli(f"{FIT} --json").out)["validation"] == expected["validation"]
    model = unspur.load("model.unspur")
    assert model.feature_names_in_.tolist() == ["marker"] and model.horizon == 300

    def printed(line):
        result = cli(f"{line} --json")
        assert result.code == 0, result.err
        return json.loads(result.out)

    audited = unspur.audit(y, model, X=X, nuisance=X["site"]).to_dict()["validation"]
    assert printed("audit trial.csv --model model.unspur")["validation"] == audited
    assert (
        printed("monitor model.unspur trial.csv")["labelled"]
        == unspur.monitor(model, X, y=y).to_dict()["labelled"]
    )
    assert printed("explain model.unspur trial.csv")["label"] == "status=2 by 300"
    assert printed("monitor model.unspur trial.csv --reference trial.csv")["labelled"]
    X.assign(outcome=y["status"], followed=y["days"]).to_csv("renamed.csv", index=False)
    renamed = printed("monitor model.unspur renamed.csv --label outcome --time followed")
    assert renamed["labelled"] == printed("monitor model.unspur trial.csv")["labelled"]
    assert cli("adapt model.unspur trial.csv -o adapted.unspur").code == 0

    assert cli("predict model.unspur trial.csv --keep site status days -o scored.csv").code == 0
    scored = printed(f"audit scored.csv {OUTCOME} --nuisance site --prediction probability_1")
    assert scored["validation"]["pooled"]["auc"] == pytest.approx(audited["pooled"]["auc"])


def test_events_without_their_times_are_never_taken_for_labels(cli, trial):
    X, y = trial
    assert "status=2 by 300, with a risk of" in cli(FIT).out
    X.assign(status=y["status"] - 1).to_csv("new.csv", index=False)
    result = cli("monitor model.unspur new.csv --json")
    assert json.loads(result.out)["labelled"] is None and "lacks their times, 'days'" in result.err
    assert unspur.monitor(unspur.load("model.unspur"), pd.read_csv("new.csv")).to_dict()["labelled"] is None
    assert "'days' is not in the data" in cli("audit new.csv --model model.unspur").err


@pytest.mark.parametrize(
    ("codes", "words"), [(["TRUE", "FALSE"], "with a risk of"), (["1", ""], "mark them as censored")]
)
def test_true_is_an_event_and_an_empty_cell_is_not_dropped(cli, trial, codes, words):
    X, y = trial
    X.assign(died=np.where(y["status"] == 2, *codes), days=y["days"]).to_csv("coded.csv", index=False)
    result = cli("fit coded.csv --label died --time days --horizon 300 --nuisance site --learner linear -o m")
    assert words in " ".join((result.out + result.err).split())


def test_the_command_that_a_scan_suggests_runs(cli, trial):
    command = json.loads(cli(f"scan trial.csv {OUTCOME} --learner linear --json").out)["next"]["command"]
    assert "--label status --time days --horizon 300" in command
    assert cli(shlex.join(shlex.split(command)[1:])).code == 0


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--label status --time days", "--time and --horizon go together"),
        ("--label status --horizon 300", "--time and --horizon go together"),
        ("--label status --time days --horizon 300", "unclear which rows had the event"),
        ("--label days --time status --horizon 300 --positive 2", "Give the event's column to --label"),
        ("--label status --time days --horizon 2000 --positive 2", "Give a horizon of at most"),
        (f"{OUTCOME} --drop days", "--drop names 'days', which is needed"),
        (f"{OUTCOME} --group days", "--time names 'days', which another option names too"),
    ],
)
def test_bad_options_name_their_cause(cli, trial, options, words):
    result = cli(f"fit trial.csv {options} --nuisance site -o model.unspur")
    assert result.code == 2 and words in " ".join(result.err.split())
