"""What a scan concludes: its headline, the candidate to try as the nuisance, and the command and call that try it."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..._data.label import Label, looks_continuous, several_in_a_cell
from ..._data.table import count_columns
from ..._errors import UnspurError, listing
from ..._io.images import ENCODER_IMAGE_SIZE, LONGEST_SIDE
from ..._nuisance.repeats import Repeats
from ..._nuisance.sources import Source
from ..._nuisance.sources.base import source_tag
from ..._nuisance.sources.concepts import Concepts, read_items
from ..._render.scan import differing_among_sites
from ..._render.scan_summary import CandidateSummary, NextStep
from ..._shell import command_line
from ..._shift.verdict import AUDIT_MARGIN
from ..across.sites import Sites
from .candidates import Candidate
from .rows import ScanArguments, ScanRows

_ENCODER = "microsoft/resnet-18"


@dataclass(frozen=True)
class Shell:
    """What the suggested command repeats of the user's own."""

    words: Sequence[str] = ("DATA",)  # the files, and the options that say how to read them
    dropped: Sequence[str] = ()
    unused: pd.DataFrame | None = None  # the values of the dropped columns


def _leaks(found: Sequence[CandidateSummary]) -> list[str]:
    """The columns that give the label away."""
    return list(dict.fromkeys(each["column"] for each in found if each["verdict"] == "gives the label away"))


def headline(found: Sequence[CandidateSummary], sites: Sequence[str], unit: float) -> str:
    """`unit` is the metric's."""
    if leaks := _leaks(found):
        return f"{listing(leaks, 3)} give{'s' * (len(leaks) == 1)} the label away"
    differing = differing_among_sites(found)
    leaned_on = [each for each in _leaned_on(found) if each["like"] is None or each in differing]
    phrases = confirmed_phrases(found)
    # A place is named even if it is the near copy of a feature that ranks higher.
    if likely := _places_and_times(found):
        more = f", and on {len(leaned_on) - 1} more" if len(leaned_on) > 1 and not sites else ""
        title = f"The model leans on {likely[0]['name']}, a {likely[0]['context']}{more}"
    elif phrases and phrases[0] not in leaned_on:
        # The scan's model may hold where the user's would not, so the first names lead whatever their drops.
        leaning = f"but the model is not shown to lean on {'any' if len(phrases) > 1 else 'it'}"
        if leaned_on:
            leaning = f"and the model leans on {_in_a_sentence(leaned_on[0])}"
        title = f"The label is associated with {listing(map(_in_a_sentence, phrases), 3)}, {leaning}"
    elif leaned_on:
        first = [each for each in leaned_on if each in differing] or leaned_on
        title = f"The model leans on {listing(map(_in_a_sentence, first), 3)}"
    elif found[0]["verdict"] == "no tie found" and (found[0]["low"] or 0) > AUDIT_MARGIN * unit:
        # A model that was trained elsewhere may lean on something that these rows do not reward.
        title = f"No shortcut is found in these rows, but the score depends on {_in_a_sentence(found[0])}"
    elif any(each["verdict"] == "too few rows to tell" for each in found):
        title = "No shortcut is shown, but the rows are too few to clear all"
    else:
        title = "No shortcut is found"
    if differing:
        names = listing((each["name"] for each in differing), 2)
        among = listing(dict.fromkeys(str(each["varies_by"]) for each in differing))
        return f"{title}. The label's association with {names} differs by {among}"
    return f"{title}. No association is found to differ by {listing(sites)}" if sites and leaned_on else title


def _leaned_on(found: Sequence[CandidateSummary]) -> list[CandidateSummary]:
    """Those whose association differs among sites come first."""
    return sorted(
        (each for each in found if each["verdict"] == "leans"), key=lambda each: not each["varies_by"]
    )


def confirmed_phrases(found: Sequence[CandidateSummary]) -> list[CandidateSummary]:
    """Those that are associated with the label, without their near-synonyms."""
    distinct = [each for each in found if each["kind"] == "concept" and each["like"] is None]
    return [each for each in distinct if each["verdict"] != "no tie found"]


def _in_a_sentence(candidate: CandidateSummary, article: str = "") -> str:
    return f'"{candidate["name"]}"' if candidate["kind"] == "concept" else article + candidate["name"]


def _places_and_times(found: Sequence[CandidateSummary]) -> list[CandidateSummary]:
    """Those that the model leans on, places first. Their associations change more often than a measurement's."""
    leaned_on = [each for each in found if each["verdict"] == "leans"]
    return [each for context in ("place", "time") for each in leaned_on if each["context"] == context]


def next_step(
    found: Sequence[CandidateSummary],
    candidates: Mapping[str, Candidate],
    given: ScanArguments,
    rows: ScanRows,
    repeats: Repeats | None,
    shell: Shell,
) -> NextStep | None:
    leaks = _leaks(found)
    usable = [each for each in found if each["column"] not in leaks]
    if not usable:
        return None
    chosen, copies = _choose_nuisance(usable)
    column, drop = chosen["column"], list(dict.fromkeys([*leaks, *copies]))
    across = (
        column if chosen["context"] == "place" and chosen["levels"] > 2 and _are_sites(rows, column) else None
    )
    candidate = candidates[chosen["name"]]
    fit = _NextFit(given, rows, repeats, candidate, drop, across)
    return NextStep(
        nuisance=column if candidate.source is None else candidate.name,
        drop=drop,
        across=across,
        concept_model=fit.concept_model,
        why=_reason(chosen, column if candidate.source is None else _in_a_sentence(chosen, "the ")),
        command=fit.command(shell),
        python=fit.call(),
    )


def _choose_nuisance(found: list[CandidateSummary]) -> tuple[CandidateSummary, list[str]]:
    """The candidate to try, and the columns that are near copies of it."""
    if likely := _places_and_times(found):
        original = likely[0]["like"] or likely[0]["name"]
        copies = [each for each in likely if (each["like"] or each["name"]) == original]
        chosen = min(copies, key=lambda each: each["levels"])  # Fewer levels have larger cells.
        return chosen, [each["column"] for each in copies if each["column"] != chosen["column"]]
    leaned_on = _leaned_on(found)
    # Anything else comes before a word, since the most predictive words are usually the meaning itself.
    columns = [each for each in leaned_on if each["varies_by"] or each["kind"] not in ("word", "negation")]
    associated = [each for each in found if each["verdict"] != "no tie found"]
    return (confirmed_phrases(found) or columns or leaned_on or associated or found)[0], []


def _reason(chosen: CandidateSummary, column: str) -> str:
    leans = chosen["verdict"] == "leans"
    if leans and chosen["context"]:
        what = "where" if chosen["context"] == "place" else "when"
        return (
            f"{column} seems to say {what} a row was recorded, and such associations change. If this one may:"
        )
    if leans and chosen["varies_by"]:
        return (
            f"The association of {column} with the label already differs by {chosen['varies_by']}, so it may change "
            "again. To see whether a model does better without it:"
        )
    if chosen["kind"] == "concept" and chosen["verdict"] != "no tie found":
        return (
            "A phrase that describes the label itself is no shortcut, and only you can tell. Removing one shortcut can "
            f"strengthen another, so scan the new model too. If {column} should not decide the label:"
        )
    if chosen["word"]:
        return (
            "A word that carries the meaning is no shortcut, and naming it only costs accuracy. List those that should "
            f"not tell the label alone, such as topics or names. If {chosen['word']!r} is one:"
        )
    if leans and chosen["kind"] in ("length", "overlap", "negation"):
        return f"Texts from another source may not share this association. If {column} should not tell the label alone:"
    if leans:
        return (
            "None of these looks like a place or a time, and naming a real cause only costs accuracy. "
            f"If the association of {column} with the label may change:"
        )
    if chosen["verdict"] == "no tie found" and chosen["low"]:
        return f"The score depends on {column}, which these rows do not reward. To fit a model that does not:"
    return f"A plain model will probably do. To make sure of {column}, and save the better model:"


def _position(rows: ScanRows, column: str) -> int:
    return list(map(str, rows.candidates.columns)).index(column)


def _are_sites(rows: ScanRows, column: str) -> bool:
    """Whether `across` would accept the column."""
    try:
        Sites.read(rows.candidates.iloc[:, _position(rows, column)], rows.label)
    except UnspurError:
        return False
    return True


def _task_to_state(label: Label) -> str | None:
    """None if the task would be guessed correctly from the label."""
    if not label.task.has_classes:
        return None if looks_continuous(label.values) else "regression"
    is_ambiguous = looks_continuous(label.class_names) or several_in_a_cell(label.class_names.tolist())
    return "classification" if is_ambiguous else None


def _listed_in(source: Source) -> list[str]:
    """The source's first argument, which follows the colon in --nuisance-from, or nothing if it takes none."""
    settings = source.get_params()
    return list(settings.get("words") or settings.get("phrases") or ())


def _list_option(flag: str, names: Sequence[str]) -> list[str]:
    """Later in a list, a name with a dash or a dot could be taken for an option or a file, so it repeats the flag."""
    return [
        word
        for place, name in enumerate(names)
        for word in ([name] if place and re.fullmatch(r"\w[^./\\]*", name) else [flag, name])
    ]


@dataclass(frozen=True)
class _NextFit:
    """The suggested fit, which can be written for the shell or for Python."""

    given: ScanArguments
    rows: ScanRows
    repeats: Repeats | None
    candidate: Candidate
    drop: list[str]
    across: str | None

    def command(self, shell: Shell) -> str:
        given, label, timed = self.given, self.rows.label, self.rows.follow_up
        person = None if self.repeats is None else str(self.repeats.column)
        words = ["unspur", "fit", *shell.words, "--label", timed.event_name if timed else label.name]
        words += ["--time", timed.time_name, "--horizon", f"{timed.horizon:.15g}"] if timed else []
        words += self._nuisance_options()
        dropped = [name for name in (*shell.dropped, *given.prediction_columns, *self.drop) if name != person]
        words += _list_option("--drop", dropped)
        options = {
            "--group": given.groups if given.group_columns else person,
            "--across": self.across,
            "--concept-model": self.concept_model,
            "--encoder": self._needs_encoder and _ENCODER,
            "--task": None if "--task" in shell.words else _task_to_state(label),
            "--metric": None if given.metric == "auto" else given.metric,
            "--positive": None if given.pos_label is None else str(given.pos_label),
        }
        words += [word for flag, value in options.items() if value for word in (flag, value)]
        return command_line([*words, "--method", "best", "-o", "model.unspur", "--report", "report.html"])

    def call(self) -> str:
        given, label, in_table = self.given, self.rows.label, self.rows.in_table
        X, timed = "X", self.rows.follow_up
        if dropped := [
            *given.prediction_columns,
            *(in_table[name] for name in self.drop if name in in_table),
        ]:
            # An array is made a frame, so that its other columns keep their positions as names.
            X = f"{'X' if isinstance(given.X, pd.DataFrame) else 'pd.DataFrame(X)'}.drop(columns={dropped})"
        nuisance, task = self._nuisance_expression(), _task_to_state(label)
        options = {
            "nuisance": nuisance,
            "categorical_nuisance": self._is_apart
            and self.candidate.kind in ("length", "overlap")
            and "False",
            "groups": self._groups_expression(),
            "sample_weight": given.sample_weight is not None and "sample_weight",
            "across": self.across and nuisance,
            "estimator": self._estimator_expression(),
            "task": task and repr(task),
            "metric": given.metric != "auto" and repr(given.metric),
            "pos_label": given.pos_label is not None
            and repr(timed.event_code if timed else label.positive_class),
            "horizon": timed and f"{timed.horizon:.15g}",
        }
        keywords = ", ".join(f"{name}={value}" for name, value in options.items() if value)
        return f"unspur.compare({X}, y, {keywords})"

    @property
    def _reads_images(self) -> bool:
        return isinstance(self.candidate.source, Concepts) and self.rows.table is None

    @property
    def _needs_encoder(self) -> bool:
        """The built-in network takes small images. Larger ones need a pretrained model, which also keeps their size."""
        if not self._reads_images:
            return False
        first = read_items(self.given.candidates, self.given.X).values(np.arange(1))
        return max(first.shape[2:]) > LONGEST_SIDE

    @property
    def concept_model(self) -> str | None:
        model = getattr(self.candidate.source, "model", None)
        return None if model is None else os.fspath(model)

    @property
    def _channel_argument(self) -> list[str]:
        axis = getattr(self.candidate.source, "channel_axis", "auto")
        return [] if axis == "auto" or not self._reads_images else [f"channel_axis={axis}"]

    def _estimator_expression(self) -> str | None:
        if not self._reads_images:
            return repr(self.given.estimator) if isinstance(self.given.estimator, str) else None
        kind = "NuRDClassifier" if self.rows.label.task.has_classes else "NuRDRegressor"
        if not self._needs_encoder:
            return f"unspur.neural.Neural{kind}({', '.join(self._channel_argument)})"
        arguments = ", ".join([repr(_ENCODER), f"image_size={ENCODER_IMAGE_SIZE}", *self._channel_argument])
        return f"unspur.{kind}(encoder=unspur.neural.PretrainedEncoder({arguments}))"

    @property
    def _is_apart(self) -> bool:
        """Whether the candidate comes from a column that X lacks."""
        return any(name not in self.rows.in_table for name in self.candidate.columns)

    @property
    def _reads_all_of_X(self) -> bool:
        table = self.rows.table
        return self._reads_images or (table is not None and not self._is_apart and count_columns(table) == 1)

    def _nuisance_options(self) -> list[str]:
        if (source := self.candidate.source) is None:
            return ["--nuisance", self.candidate.column]
        listed = ",".join(_listed_in(source))
        columns = [] if self._reads_all_of_X else self.candidate.columns
        spec = source_tag(source) + (listed and f":{listed}")
        return ["--nuisance-from", spec, *_list_option("--text-columns", columns)]

    def _nuisance_expression(self) -> str:
        source, columns = self.candidate.source, self.candidate.columns
        if source is None:
            return self._column_expression(self.candidate.column)
        name, arguments = f"unspur.sources.{type(source).__name__}", _listed_in(source)
        listed = [repr(arguments)] if arguments else []
        if self._is_apart:
            texts = [
                f"X[{self.rows.in_table[each]!r}]"
                if each in self.rows.in_table
                else self._column_expression(each)
                for each in columns
            ]
            values = texts[0] if len(texts) == 1 else f"list(zip({', '.join(texts)}))"
            return f"{name}({', '.join(listed)}).transform({values})"
        keys = [] if self._reads_all_of_X else [f"columns={[self.rows.in_table[each] for each in columns]!r}"]
        keys += [f"model={self.concept_model!r}"] if self.concept_model else []
        return f"{name}({', '.join([*listed, *keys, *self._channel_argument])})"

    def _groups_expression(self) -> str | None:
        if self.repeats is None:
            if self.given.groups is None:
                return None
            return repr(self.given.groups) if self.given.group_columns else "groups"
        key = self.repeats.column
        return self._column_expression(str(key)) if key in self.rows.candidates else repr(key)

    def _column_expression(self, column: str) -> str:
        """A candidate's key in X, or else its place in the user's `candidates`."""
        keys, in_table = self.rows.candidates.columns.tolist(), self.rows.in_table
        if column in in_table:
            return repr(in_table[column])
        position = _position(self.rows, column)
        if isinstance(self.given.candidates, Mapping) or hasattr(self.given.candidates, "columns"):
            return f"candidates[{keys[position]!r}]"
        return "candidates" if len(keys) - len(in_table) == 1 else f"candidates[:, {position}]"
