"""The manual: its examples run, its commands exist, and it builds as a site."""

import doctest
import importlib
import pkgutil
import re
import shlex
import shutil
import subprocess
import sys
import textwrap
from html.parser import HTMLParser
from itertools import filterfalse, pairwise
from pathlib import Path

import pytest
import typer

import unspur
from unspur._cli import app, main

ROOT = Path(__file__).resolve().parents[1]
README = ROOT / "README.md"
PAGES = [README, *sorted((ROOT / "docs").glob("*.md"))]
BENCHMARKS = ROOT / "benchmarks" / "README.md"
FIGURES = sorted((ROOT / "benchmarks" / "figures").glob("*.md"))
TUTORIAL = ROOT / "docs" / "tutorial.md"
STUDY = ROOT / "docs" / "study.md"
# Commands that read these files are run. The others name the reader's own files.
WRITTEN_BY_THE_PAGE = {
    "monitoring.md": {"log.csv"},
    "index.md": {"patients.csv", "new.csv"},
    "images-and-text.md": {"reviews.csv"},
}
MODULES = [module.name for module in pkgutil.walk_packages(unspur.__path__, "unspur.")]
WITH_EXAMPLES = [
    name
    for name in MODULES
    if ">>>" in Path(importlib.util.find_spec(name).origin).read_text(encoding="utf-8")
]

pytestmark = pytest.mark.filterwarnings("ignore::unspur.UnspurWarning")


def pages(having=lambda page: True):
    return pytest.mark.parametrize("page", list(filter(having, PAGES)), ids=lambda page: page.name)


def blocks_of(page, language):
    pattern = rf"^( *)```(?:{language})\n(.*?)^\1```"
    blocks = re.findall(pattern, page.read_text("utf-8"), re.DOTALL | re.MULTILINE)
    return [textwrap.dedent(block) for _, block in blocks]


def commands_of(page):
    """The words after `unspur` in each command of a page's shell blocks and indented lines."""
    shell = "".join(blocks_of(page, "sh|bash")).replace("\\\n", " ")
    lines = re.findall(r"^unspur (.*)", shell, re.MULTILINE)
    lines += re.findall(r"^    unspur (.*)", page.read_text("utf-8"), re.MULTILINE)
    return [shlex.split(line, comments=True) for line in lines]


def models_in(code):
    return re.findall(r'PretrainedEncoder\("([\w.-]+/[\w.-]+)"', code)


def skip_without_downloads(models):
    for name in models:
        try:
            importlib.import_module("huggingface_hub").hf_hub_download(name, "config.json")
        except ModuleNotFoundError:
            pytest.skip("needs the pretrained extra")
        except OSError as error:
            pytest.skip(f"cannot download {name}: {error}")


@pytest.fixture
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("UNSPUR_CACHE", str(tmp_path / "cache"))
    return tmp_path


def run_commands(commands):
    assert commands
    for words in commands:
        with pytest.raises(SystemExit) as ending:
            main(words)
        assert ending.value.code == 0
        assert all(Path(name).exists() for flag, name in pairwise(words) if flag in ("-o", "--report"))


@pages(lambda page: blocks_of(page, "python"))
def test_a_pages_examples_run(page, empty_folder):
    namespace = {"__name__": "__main__"}
    blocks = blocks_of(page, "python")
    for block in filterfalse(models_in, blocks):
        exec(compile(block, page.name, "exec"), namespace)
    if written := WRITTEN_BY_THE_PAGE.get(page.name):
        run_commands([words for words in commands_of(page) if written & set(words)])

    # These come last, so that the rest is checked without a network.
    for block in filter(models_in, blocks):
        skip_without_downloads(models_in(block))
        exec(compile(block, page.name, "exec"), namespace)


@pytest.mark.slow
def test_the_tutorial_shows_what_its_commands_print(data_dir, empty_folder, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "100")  # A report is laid out for its terminal.
    shutil.copy(data_dir / "stroke_trial" / "stroke.csv.gz", empty_folder)
    commands, printed = commands_of(TUTORIAL), []
    for words in commands:
        run_commands([words])
        printed.append(capsys.readouterr().out)
    suggested = shlex.split(printed[0].splitlines()[-1])
    assert sorted(suggested[1:]) == sorted(commands[1])

    for shown, output in zip(blocks_of(TUTORIAL, "text"), printed[:2], strict=True):
        # The page may leave lines out, and another machine may move a figure by a point or two.
        remaining = iter(output.splitlines())
        for line in filter(str.strip, shown.splitlines()):
            match = next((other for other in remaining if wording(other) == wording(line)), None)
            assert match is not None, line
            assert points(match) == pytest.approx(points(line), abs=2.1), line


@pytest.mark.slow
def test_the_study_runs_from_the_raw_file(data_dir, empty_folder, capsys):
    shutil.copy(data_dir / "stroke_trial" / "survival.csv.gz", empty_folder)
    run_commands(commands_of(STUDY))
    printed = " ".join(capsys.readouterr().out.split())
    for line in "".join(blocks_of(STUDY, "text")).splitlines():
        assert " ".join(wording(line)) in " ".join(wording(printed))
    page = (empty_folder / "report.html").read_text("utf-8")
    assert all(f'id="{section}"' in page for section in ("validation", "run"))


def wording(line):
    return re.sub(r"[\d.]+", "", line).split()


def points(line):
    return [float(figure) * (100 if "." in figure else 1) for figure in re.findall(r"(?:0\.)?\d+", line)]


@pages(commands_of)
def test_a_pages_commands_have_the_options_it_shows(page):
    commands = typer.main.get_command(app).commands
    for name, *words in commands_of(page):
        if not name.startswith("-"):
            known = {flag for option in commands[name].params for flag in option.opts + option.secondary_opts}
            shown = set(re.findall(r"(?<![\w-])--?[a-z][\w-]*", " ".join(words)))
            assert shown - known - {"--help"} == set(), name


def links_of(page):
    """The file and the anchor of each link that stays in the repository."""
    links = re.findall(r'(?:\]\(|src=")(?!https?:)([^)"#]*)#?([^)"]*)', page.read_text("utf-8"))
    return [((page.parent / path).resolve() if path else page, anchor) for path, anchor in links]


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize(
    "page",
    [*PAGES, ROOT / "CHANGELOG.md", BENCHMARKS, *FIGURES],
    ids=lambda page: page.relative_to(ROOT).as_posix(),
)
def test_a_pages_links_lead_somewhere(page):
    for target, anchor in links_of(page):
        assert target.exists()
        assert not anchor or anchor in anchors_of(target), target


@pytest.mark.parametrize(("index", "listed"), [(README, PAGES), (BENCHMARKS, FIGURES)])
def test_an_index_reaches_every_page(index, listed):
    assert set(listed) - {target for target, _ in links_of(index)} <= {index}


@pytest.mark.parametrize("name", WITH_EXAMPLES)
def test_docstring_examples(name):
    result = doctest.testmod(importlib.import_module(name))
    assert result.attempted and not result.failed


class Page(HTMLParser):
    """A built page's anchors, and the addresses that a browser fetches to show it."""

    def __init__(self, path):
        super().__init__()
        self.anchors, self.fetched = set(), []
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attrs):
        attributes = dict(attrs)
        self.anchors.add(attributes.get("id"))
        if address := attributes.get("href" if tag == "link" else "src"):
            self.fetched.append(address)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    pytest.importorskip("myst_parser", reason="needs the docs extra")
    folder = tmp_path_factory.mktemp("site")
    # A broken link or anchor is a warning, and so is a page that the navigation lacks.
    command = [sys.executable, "-m", "sphinx", "--quiet", "--fail-on-warning", "docs", folder]
    built = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    assert built.returncode == 0, built.stderr
    return folder


# One test, so that parallel workers do not each build the site.
def test_the_site_builds_with_every_public_name_and_loads_nothing_from_other_hosts(site):
    public = [importlib.import_module(name) for name in ["unspur", *MODULES] if "._" not in name]
    names = {f"{module.__name__}.{name}" for module in public for name in module.__all__}
    assert len(names) > 30
    names |= {f"unspur.NuRDClassifier.{method}" for method in ("fit", "predict", "score", "save")}
    names |= {"unspur.typing.Report.recommended", "unspur.typing.Report.to_html"}
    assert names - Page(site / "api.html").anchors == set()
    api = re.sub(r"<[^>]+>", "", (site / "api.html").read_text("utf-8"))
    assert "classes_" in api and "class_prior_" in api
    assert unspur.audit.__doc__.splitlines()[0] in api
    assert re.findall(r"unspur\.[\w.]*\b_\w+", api) == []
    assert "recommended" in (site / "searchindex.js").read_text("utf-8")

    fetched = [address for path in site.rglob("*.html") for address in Page(path).fetched]
    for sheet in site.rglob("*.css"):
        fetched += re.findall(r"""(?:url\(|@import +)['"]?([^'")]{0,40})""", sheet.read_text("utf-8"))
    assert "_images/report.png" in fetched
    assert [address for address in fetched if re.match(r"(https?:)?//", address)] == []
