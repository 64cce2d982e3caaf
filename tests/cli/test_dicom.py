import io
import json
import shlex
import shutil
from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import unspur
from tests.dicom_files import make_scan, save_scan
from unspur._files.inputs import Files
from unspur._files.opener import open_files
from unspur._files.roles import Roles
from unspur._io.model_file import read_model
from unspur._tables import ReadOptions

Image = pytest.importorskip("PIL.Image")
pytest.importorskip("torch")

N = 80
SECRETS = ["Quixote", "ZQID", "19470929", "ZQACC"]


def write_scans(folder):
    """Acme's scanner is bright and sees most of the ill. A file's name has no suffix, but has the patient's ID."""
    rng, rows = np.random.default_rng(0), []
    for row in range(N):
        is_ill, patient = row % 2 == 1, f"ZQID{row // 5}"
        is_acme = is_ill == (row % 10 > 1)
        pixels = rng.integers(0, 900, (8, 8 + row % 3)) + 2000 * is_acme
        tags = {
            "Manufacturer": "Acme" if is_acme else "Bolt",
            "ViewPosition": rng.choice(["AP", "PA"]).item(),
            "InstitutionName": f"Clinic {row % 3}",
            "PatientID": patient,
            "PatientName": f"Quixote^Don{row // 5}",
            "PatientBirthDate": "19470929",
            "AccessionNumber": f"ZQACC{row // 5}",
        }
        finding = "ill" if is_ill else "well"
        path = f"scans/{finding}/{patient}_{row}"
        save_scan(make_scan(pixels.astype(np.uint16), bits=16, **tags), folder / path)
        rows.append(
            (path, finding, f"ward {row % 4 // 2}", tags["PatientName"], "ill" if is_acme else "well")
        )
    table = pd.DataFrame(rows, columns=["path", "finding", "ward", "Patient name", "guess"])
    table.drop(columns="guess").to_csv(folder / "scans.csv", index=False)
    table.to_csv(folder / "guesses.csv", index=False)


@pytest.fixture(scope="module")
def fitted(tmp_path_factory, run):
    folder = tmp_path_factory.mktemp("dicom")
    write_scans(folder)
    with chdir(folder):
        result = run(
            "fit scans.csv --label finding --nuisance manufacturer --group PatientID --epochs 1 -o m "
            "--report r.html --json"
        )
    assert result.code == 0, result.err
    result.folder = folder
    return result


@pytest.fixture
def here(fitted, run, monkeypatch):
    """Run a command beside the scans and their model `m`."""
    monkeypatch.chdir(fitted.folder)
    return run


def private(result, *files):
    """The command's JSON, if neither its output nor these files tell who a patient is."""
    assert result.code == 0, result.err
    written = b"".join(
        [result.out.encode(), result.err.encode(), *(Path(file).read_bytes() for file in files)]
    )
    assert [secret for secret in SECRETS if secret.encode() in written] == []
    return json.loads(result.out) if result.out.startswith("{") else None


def training_table(data, nuisance, group=None, across=None, drop=()):
    roles = Roles("finding" if data.endswith(".csv") else "", nuisance, group, list(drop), across=across)
    opened = open_files(Files([Path(data)], ReadOptions()), roles)
    return opened.table, opened.roles


def test_a_table_of_scans_gives_a_model_and_a_report_that_name_no_patient(fitted, here):
    assert private(fitted, "m", "r.html")["data"]["nuisance"] == "manufacturer"
    assert "Took 'manufacturer' from the DICOM tag Manufacturer" in fitted.err
    assert "Acme" in Path("r.html").read_text(encoding="utf-8")
    assert unspur.load("m").training_files_["image_format"].used_bits == 12
    unpacked = repr(read_model("m"))  # Long texts are compressed in the file.
    assert "Acme" in unpacked
    assert not any(secret in unpacked for secret in SECRETS)


def test_the_other_commands_read_scans_too(here):
    by_table, by_folder = (
        pd.read_csv(io.StringIO(here(f"predict m {words}").out), index_col=0).probability_ill
        for words in ("scans.csv --keep path", "scans/ill scans/well/ZQID0_0")
    )
    np.testing.assert_allclose(
        by_folder, by_table[[Path(path).as_posix() for path in by_folder.index]], atol=1e-5
    )
    for data in ("scans.csv", "scans"):
        audit = here(f"audit {data} --model m --json --report a.html")
        assert private(audit, "a.html")["data"]["nuisance"] == "manufacturer"
        assert "--group" not in audit.err
    private(here("monitor m scans --json --report w.html"), "w.html")
    private(here("adapt m scans.csv -o adapted"), "adapted")


def test_predictions_are_audited_by_a_tag(here):
    result = here("audit guesses.csv --label finding --prediction guess --nuisance Manufacturer --json")
    assert private(result)["verdict"]["code"] == "leans on the nuisance"
    assert "80 images are of 16 patients" in result.err


@pytest.mark.parametrize("data", ["scans", "scans.csv", "guesses.csv --prediction guess"])
def test_scan_proposes_tags_size_and_brightness(here, data):
    label = "" if data == "scans" else "--label finding"
    found = private(here(f"scan {data} {label} --json --report s.html"), "s.html")
    verdicts = {each["name"]: each["verdict"] for each in found["candidates"]}
    expected = {"Manufacturer", "ViewPosition", "InstitutionName", "width", "brightness"}
    assert set(verdicts) == expected | ({"ward"} if label else set())
    assert verdicts["Manufacturer"] == "leans"
    assert "--learner" not in shlex.split(found["next"]["command"])


def test_scan_takes_candidates_and_a_group_from_the_files(here):
    found = private(here("scan scans --candidates view manufacturer --group patientid --json"))
    assert [each["name"] for each in found["candidates"]] == ["manufacturer", "view"]
    assert "--group patientid" in found["next"]["command"]


def test_a_table_whose_images_are_elsewhere_is_scanned_by_itself(cli):
    pd.read_csv("data.csv").assign(path="gone.png", guess=">50K").to_csv("data.csv", index=False)
    result = cli("scan data.csv --label income --prediction guess --candidates site")
    assert (result.code, "only the table is scanned" in result.err) == (0, True)


@pytest.mark.filterwarnings("ignore::unspur.UnspurWarning")
def test_the_files_fill_in_only_what_the_table_lacks(here):
    pd.read_csv("scans.csv").assign(View="mine").to_csv("own.csv", index=False)
    table, roles = training_table("own.csv", ["view", "WIDTH"], "patient id", "institution", ["brightness"])
    assert (roles.nuisance, set(table.View)) == (["View", "WIDTH"], {"mine"})
    assert table.WIDTH[:4].tolist() == [8, 9, 10, 8]
    assert table["patient id"].tolist() == [row // 5 for row in range(N)]
    assert table.institution[4] == "Clinic 1"


def test_any_image_has_a_size_and_a_brightness(cli):
    for name, shade in [("cat/a.png", 51), ("dog/b.png", 204)]:
        Path("pets", name).parent.mkdir(parents=True)
        Image.new("L", (shade, 7), shade).save(Path("pets", name))
    table, _ = training_table("pets", ["width", "height", "brightness"])
    np.testing.assert_allclose(table[["width", "height", "brightness"]], [[51, 7, 0.2], [204, 7, 0.8]], 1e-5)


FIT = "fit scans.csv --label finding -o x"


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (f"{FIT} --nuisance PatientID", "can only be the --group"),
        (f"{FIT} --nuisance 'patient name'", "can only be the --group"),
        (f"{FIT} --nuisance view --across PatientBirthDate", "can only be the --group"),
        ("scan scans --candidates AccessionNumber", "can only be the --group"),
        ("audit scans --model m --nuisance PatientName", "can only be the --group"),
        (f"{FIT} --nuisance StationName", "None of the files has a value for the DICOM tag StationName"),
        (f"{FIT} --nuisance PixelData", "makes no column"),
        (f"{FIT} --nuisance manufactuer", "Did you mean 'Manufacturer'"),
        ("fit scans --nuisance site -o x", "a DICOM tag by its keyword"),
        ("scan scans --prediction guess", "Give a table"),
    ],
)
def test_refusals(here, words, message):
    result = here(words)
    assert (result.code, message in result.err) == (2, True), result.err
    assert not any(secret in result.err for secret in SECRETS)


def test_folders_that_are_named_for_patients_stay_out_of_results(cli, fitted):
    for path in pd.read_csv(fitted.folder / "scans.csv").path.map(Path):
        folder = Path("export", path.name.partition("_")[0], path.parent.name)
        folder.mkdir(parents=True, exist_ok=True)
        shutil.copy(fitted.folder / path, folder)
    each = " ".join(path.as_posix() for path in Path("export").iterdir())
    assert "subfolders are named for patients" in cli("fit export --nuisance view -o x").err
    assert "can only be the --group" in cli(f"fit {each} --nuisance folder -o x").err
    private(cli(f"scan {each} --json"))
    pd.DataFrame({"series": each.split(), "finding": "ill"}).to_csv("scans.csv", index=False)
    assert "no volumes" in cli(f"{FIT} --nuisance view --image series").err


@pytest.mark.filterwarnings("ignore:The model sees")
def test_a_table_of_dcm_paths_is_images_and_marked_pixels_get_a_warning(cli):
    save_scan(make_scan(np.ones((4, 4), np.uint16), BurnedInAnnotation="YES"), Path("a.dcm"))
    Path("t.csv").write_text("path,finding\na.dcm,ill\na.dcm,well\n", encoding="utf-8")
    with pytest.warns(unspur.UnspurWarning, match="pixels show who the patient is, in 2 files"):
        assert training_table("t.csv", [])[1].image == "path"
