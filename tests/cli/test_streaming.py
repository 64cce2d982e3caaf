import io
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import unspur
from unspur._tables import limits, reader, sources

WRITERS = {
    "new.csv": lambda frame, path: frame.to_csv(path, index=False),
    "new.tsv.gz": lambda frame, path: frame.to_csv(path, sep="\t", index=False, encoding="utf-16"),
    "new.jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    "new.parquet": lambda frame, path: frame.to_parquet(path),
    "parts": lambda frame, path: frame.to_parquet(path, partition_cols=["ward"], index=False),
}


@pytest.mark.parametrize(
    ("name", "output"), list(zip(WRITERS, ["p.csv", "p.parquet", "p.csv.gz", "p.tsv", "p.csv"], strict=True))
)
def test_the_output_and_the_notes_do_not_depend_on_the_pieces(cli, trained, table, monkeypatch, name, output):
    WRITERS[name](table(150).assign(note=["=1\n2", None, "007"] * 50), name)
    monkeypatch.setattr(reader, "BATCH_ROWS", 64)
    results = []
    for block in (2**20, 700):
        monkeypatch.setattr(sources, "BLOCK_BYTES", block)
        result = cli(f"predict {trained.model} {name} --keep note code --threshold 0 -o {output}")
        assert result.err.count("All 150 rows are predicted") == 1
        results.append((result.err, unspur.read_table(output)))
    assert results[0][0] == results[1][0]
    pd.testing.assert_frame_equal(results[0][1], results[1][1], rtol=1e-12)


def test_piped_rows_get_the_predictions_of_the_whole_table(cli, trained, table, monkeypatch):
    monkeypatch.setattr(sources, "BLOCK_BYTES", 3000)
    monkeypatch.setattr(reader, "BATCH_ROWS", 64)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(Path("data.csv").read_bytes())))
    written = pd.read_csv(io.StringIO(cli(f"predict {trained.model} - --keep patient").out))
    assert written["patient"].tolist() == table()["patient"].tolist()
    np.testing.assert_allclose(
        written.iloc[:, 2:], unspur.load(trained.path).predict_proba(table()), rtol=1e-12
    )


def test_a_fault_in_the_last_row_leaves_no_output(cli, trained, monkeypatch):
    monkeypatch.setattr(sources, "BLOCK_BYTES", 3000)
    Path("data.csv").write_text(Path("data.csv").read_text() + "high,1,12,north,1,1,>50K\n")
    Path("p.csv").write_text("earlier")
    for output in ("p.csv", "-"):
        result = cli(f"predict {trained.model} data.csv -o {output}")
        assert (result.code, result.out) == (2, "")
        assert "'high' at line 602" in result.err
    assert sorted(map(str, Path().iterdir())) == ["data.csv", "p.csv"]
    assert Path("p.csv").read_text() == "earlier"


def test_no_file_of_an_input_folder_is_overwritten(cli, trained, table):
    Path("parts").mkdir()
    table().to_parquet("parts/0.parquet")
    assert "also an input" in cli(f"predict {trained.model} parts -o parts/0.parquet").err


@pytest.mark.slow
@pytest.mark.parametrize("name", ["new.csv", "new.jsonl", "new.parquet"])
def test_memory_does_not_grow_with_the_file(cli, trained, table, monkeypatch, name):
    monkeypatch.setattr(sources, "BLOCK_BYTES", 2**16)
    monkeypatch.setattr(reader, "BATCH_ROWS", 128)

    def peak(rows):
        notes = [f"{row:01600}" for row in range(rows)]
        frame = table(rows)[["signal", "scanner", "code"]].assign(note=notes)
        if name.endswith("parquet"):  # One row group, in small pages.
            frame.to_parquet(
                name, compression=None, use_dictionary=False, data_page_size=2**14, write_batch_size=64
            )
        else:
            WRITERS[name](frame, name)
        del frame, notes
        arrow, before = [], pa.total_allocated_bytes()
        predict = unspur.NuRDClassifier.predict_proba
        with monkeypatch.context() as patch:
            patch.setattr(
                unspur.NuRDClassifier,
                "predict_proba",
                lambda *given: arrow.append(pa.total_allocated_bytes() - before) or predict(*given),
            )
            tracemalloc.start()
            try:
                assert cli(f"predict {trained.model} {name} --keep note -o p.csv").code == 0
                return tracemalloc.get_traced_memory()[1] + max(arrow)
            finally:
                tracemalloc.stop()

    peak(50)  # Imports.
    small, large = peak(400), peak(1600)
    assert large - small < Path(name).stat().st_size / 5


def test_the_limits_on_size_are_for_whole_readings(cli, trained, table, monkeypatch):
    table().to_csv("new.csv.gz", index=False)
    monkeypatch.setattr(limits, "MOST_BYTES", 20)
    monkeypatch.setattr(limits, "MOST_CELLS", 20)
    assert "limit" in cli("scan new.csv.gz --label income").err
    assert cli(f"predict {trained.model} new.csv.gz").out.count("\n") == 601


def test_a_file_that_shrinks_between_the_passes_is_reported(cli, trained, monkeypatch):
    survey = reader.Reader.survey
    monkeypatch.setattr(
        reader.Reader, "survey", lambda self: (survey(self), Path("data.csv").write_text("x\n"))[0]
    )
    assert "shrank while it was read" in cli(f"predict {trained.model} data.csv").err
