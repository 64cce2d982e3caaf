from sklearn.linear_model import LogisticRegression

from benchmarks.natural import tasks
from benchmarks.natural.peers import PEERS


def test_every_remedy_beats_the_plain_fit_where_there_is_a_shortcut(clinic):
    def half(seed):
        frame, y = clinic(4000, 0.85, seed, positive=0.3)
        return tasks.Half(frame, frame[["marker", "scanner"]].to_numpy(), y, frame.site.to_numpy(str))

    train, test = half(0), half(1)
    bounded = {
        name: tasks.score(test, peer(train, LogisticRegression(), 0)(test.X))["bounded"]
        for name, peer in PEERS.items()
    }
    assert bounded.pop("plain") + 0.2 < min(bounded.values())


def test_the_halves_share_no_row_and_the_nuisance_is_no_feature(data_dir):
    train, test = tasks.halves("ICU", 100)
    assert (len(train.y), len(test.y)) == (6000, 6000)
    assert not {"ICUType", "set", "RecordID", "died"} & set(train.table)
    assert len({row.tobytes() for row in train.X} & {row.tobytes() for row in test.X}) < 30
