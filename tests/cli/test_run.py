"""What a report's page records of the command that made it."""

import hashlib

from unspur import __version__


def test_a_page_records_the_files_but_not_their_folder(tmp_path, cli, clinic):
    (folder := tmp_path / "private").mkdir()
    X, y = clinic(400)
    X.assign(y=y).to_csv(rows := folder / "rows.csv", index=False)
    model, path = folder / "m.unspur", folder / "r.html"
    for command, files in [
        (f"fit --learner linear -o {model}", [rows]),
        (f"audit --model {model}", [rows, model]),
    ]:
        cli(f"{command} {rows} --label y --nuisance site --seed 71 --report {path}")
        page = path.read_text(encoding="utf-8")
        record = page.partition('<section id="run">')[2].partition("</section>")[0]
        assert all(fact in record for fact in ("--label y", "metric=", ">71<", __version__))
        assert all(
            f">{file.name}<" in record and hashlib.sha256(file.read_bytes()).hexdigest() in record
            for file in files
        )
        assert "private" not in page
