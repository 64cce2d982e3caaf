"""A run that cannot finish says why, exits with a code of its own, and leaves no data behind."""

import os
import signal
import tempfile
from pathlib import Path

import pytest

from unspur import NuRDClassifier

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals and files")


def raising(error):
    def fail(*args, **named):
        raise error

    return fail


@pytest.mark.parametrize(
    ("error", "code", "words"),
    [
        (MemoryError(), 3, "too little memory"),
        (RuntimeError("DefaultCPUAllocator: can't allocate memory"), 3, "too little memory"),
        (Exception("std::bad_alloc"), 3, "too little memory"),
        (ZeroDivisionError("\x1b[2J"), 4, r"ZeroDivisionError: \x1b[2J"),
        (EOFError(), 4, "does not expect"),
    ],
)
def test_no_failure_passes_for_a_failed_gate(cli, trained, monkeypatch, error, code, words):
    monkeypatch.setattr(NuRDClassifier, "predict_proba", raising(error))
    result = cli(f"audit data.csv --model {trained.model} --fail-under 0.5")
    assert result.code == code
    assert words in result.err
    assert ("Traceback" in result.err) == (code == 4)


def test_too_little_memory_is_not_blamed_on_the_file(cli, trained, table, monkeypatch):
    table().to_parquet("data.parquet")
    monkeypatch.setattr("pyarrow.parquet.ParquetFile", raising(MemoryError()))
    result = cli(f"predict {trained.model} data.parquet")
    assert (result.code, "damaged" in result.err) == (3, False)


@posix_only
@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP"])
def test_a_signal_leaves_no_copy_and_no_draft(cli, trained, table, monkeypatch, request, name):
    sent, copies = getattr(signal, name), []
    before = signal.signal(sent, signal.SIG_DFL)
    request.addfinalizer(lambda: signal.signal(sent, before))
    table().to_csv("data.csv.gz", index=False)
    Path("temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", "temporary")

    def stop(*args):
        copies.extend(Path("temporary").iterdir())  # What a kill that cannot be caught would leave.
        assert signal.getsignal(sent) != signal.SIG_DFL
        signal.raise_signal(sent)

    monkeypatch.setattr(NuRDClassifier, "predict_proba", stop)
    result = cli(f"predict {trained.model} data.csv.gz -o out.csv")
    assert (result.code, name in result.err, copies) == (128 + sent, True, [])
    assert sorted(map(str, Path().rglob("*"))) == ["data.csv", "data.csv.gz", "temporary"]
    assert signal.getsignal(sent) == signal.SIG_DFL


@posix_only
def test_a_hang_up_stays_ignored_under_nohup(cli, trained, monkeypatch, request):
    before, predict = signal.signal(signal.SIGHUP, signal.SIG_IGN), NuRDClassifier.predict_proba
    request.addfinalizer(lambda: signal.signal(signal.SIGHUP, before))
    monkeypatch.setattr(
        NuRDClassifier, "predict_proba", lambda *args: signal.raise_signal(signal.SIGHUP) or predict(*args)
    )
    assert cli(f"predict {trained.model} data.csv").code == 0
