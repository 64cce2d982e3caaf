"""What `unspur fit` prints."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from .._cluster.hold_out import HoldOut
from .._errors import counted, listing
from .._files.fit import FitOptions, Trained
from .._files.labels import LabelledRows
from .._files.roles import Roles
from .._nuisance.sources import Inferred
from .._shell import shell_word
from .terminal import show, show_facts, show_paragraph, show_report

_FEATURE_KINDS = {
    "number": "numbers",
    "category": "categories",
    "date": "dates",
    "text": "free text",
    "id": "IDs, not used",
    "constant": "constant, not used",
}


def show_summary(trained: Trained, options: FitOptions) -> None:
    _show_data(trained, options.files.paths)
    _show_model(trained.model, trained.n_rows)
    if trained.comparison:
        _show_comparison(trained.comparison.to_dict(), trained.model)
    _show_next_step(trained.model, options.output, options.report)


def _show_data(trained: Trained, paths: list[Path]) -> None:
    model, rows, roles = trained.model, trained.rows, trained.roles
    hold_out, n_rows = trained.hold_out, trained.n_rows
    facts = {
        "rows": f"{n_rows:,}" + (f" ({rows.unlabelled:,} more had no label)" if rows.unlabelled else ""),
        "label": _outcome(model) if roles.time else _label(rows, hold_out),
        "nuisance": _nuisance(model, roles),
        "features": _images(trained.shape) if roles.image else _features(model),
    }
    if hold_out:
        n_held_out = n_rows - hold_out.n_training
        facts["held out"] = f"{n_held_out:,} rows; all scores are from {len(rows.y):,} of them"
    if roles.group:
        n_groups = counted(rows.X[roles.group].nunique(), "group")
        facts["group"] = f"{roles.group} ({n_groups}{' held out' if hold_out else ''})"
    if roles.weight:
        facts["weight"] = f"{roles.weight}, which counts in the fit and in every score below"
    if roles.drop:
        facts["dropped"] = listing(roles.drop, 10)
    show(f"Read {listing('standard input' if str(path) == '-' else path for path in paths)}")
    show_facts(facts)


def _nuisance(model: Any, roles: Roles) -> str:
    if isinstance(model.nuisance, Inferred):
        return f"inferred from the features, by a {model.nuisance_source_.reference_name_}"
    if not roles.nuisance:
        source = model.training_files_["nuisance_from"]
        read = listing(roles.text_columns) or ("the images" if roles.image else "the text")
        return f"{source}, made from {read}"
    return "\n".join(
        f"{listing(names, 10)}, taken as {_FEATURE_KINDS[kind]}"
        for kind, names in _by_kind(model.nuisance_kinds_).items()
    )


def _features(model: Any) -> str:
    return "\n".join(
        f"{_FEATURE_KINDS.get(kind, kind)} ({len(names)}): {listing(names, 10)}"
        for kind, names in _by_kind(model.feature_kinds_).items()
    )


def _images(shape: tuple[int, ...]) -> str:
    count, height, width, channels = shape
    colours = "grey" if channels == 1 else "colour"
    return f"{counted(count, 'image')}, read at {width} x {height} pixels, {colours} ({counted(channels, 'channel')})"


def _label(rows: LabelledRows, hold_out: HoldOut | None) -> str:
    y = rows.y
    if not rows.has_classes:
        return f"{y.name}, taken as values: from {y.min():g} to {y.max():g}, mean {y.mean():g}" + (
            " in the held-out rows" if hold_out else ""
        )
    counts = y.value_counts()
    if hold_out:
        counts = pd.Series(hold_out.class_rows, hold_out.split.classes).nlargest(len(y))
    shares = [f"{label} {count / counts.sum():.1%}" for label, count in counts.items() if count]
    return f"{y.name}, taken as {len(shares)} classes: {listing(shares, 10)}"


def _outcome(model: Any) -> str:
    held_out = model.result_.fit.held_out
    risk = np.average(held_out.label.values, weights=held_out.sample_weight)
    return "\n".join([f"{held_out.label.name}, with a risk of {risk:.1%}", *held_out.label.notes[:1]])


def _by_kind(kinds: Mapping[str, str]) -> dict[str, list[str]]:
    names: dict[str, list[str]] = {}
    for name, kind in kinds.items():
        names.setdefault(kind, []).append(name)
    return names


def _show_model(model: Any, n_rows: int) -> None:
    size, method = model.effective_sample_size_, model.method_
    encoder = getattr(model, "encoder", None)
    facts = {"method": method} | ({} if encoder is None else {"encoder": f"{encoder.model}, frozen"})
    facts["learner"] = model.learner_
    if method != "plain":
        facts["effective sample size"] = f"{size:,.0f} rows ({size / n_rows:.0%}) once reweighted"
    if method == "NuRD":
        facts["strength"] = f"{model.strength_:g}" + ", chosen on held-out rows" * (model.strength == "auto")
    show("\nModel")
    show_facts(facts)


def _show_comparison(summary: dict[str, Any], model: Any) -> None:
    show()
    comparison, saved = summary["comparison"], model.method_
    show_report(
        summary
        | {"as_predicted": comparison["as_predicted"][saved], "threshold": comparison["thresholds"][saved]},
        brief=True,
    )
    recommended = summary["comparison"]["recommended"]
    if recommended != model.method_:
        show()
        is_undecided = summary["verdict"]["code"] == "too few rows to tell"
        show_paragraph(
            f"The {recommended} model {'may be' if is_undecided else 'is'} the better choice here, but the "
            f"{model.method_} model was saved. To save it instead, run this again with --method "
            f"{recommended.lower()}, or --method best."
        )


def _show_next_step(model: Any, output: Path, report: Path | None) -> None:
    if report:
        show(f"\nWrote the report to {report}")
    show(f"\nSaved {output}. To use this {model.method_} model:")
    show(f"  unspur predict {shell_word(str(output))} NEW_DATA -o predictions.csv")
