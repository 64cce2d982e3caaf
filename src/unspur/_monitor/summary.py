"""The monitor's findings as plain data, which `_render` shows."""

from collections.abc import Collection, Mapping

from .. import __version__
from .._errors import counted
from .._render.monitor_summary import (
    BatchSummary,
    Change,
    FeatureDeparture,
    Findings,
    MonitorSummary,
)
from .._render.summary import VERSION, metric_summary
from .._shift.estimate import CONFIDENCE
from .batch import MIN_ROWS, Batch, Finding, examine
from .cell_shares import cell_shares
from .change import split_change
from .monitor import Monitor
from .score import ScoreEstimator
from .shares import Shares
from .sites import SiteReader

_MAX_OUTSIDE, _MAX_INSIDE = 10, 3  # the features that are listed, by whether any is outside its range


def summarise(
    monitor: Monitor,
    estimator: ScoreEstimator,
    sites: SiteReader,
    whole: Batch,
    batches: Mapping[str, Batch],
    *,
    by: str | None,
    by_columns: Collection[int],
    can_adapt: bool,
    notes: list[str],
) -> MonitorSummary:
    """`by_columns` are the columns of the ranges that define the batches, so that they depart within each one."""

    def findings(finding: Finding, has_unfamiliar_batch: bool = False) -> Findings:
        is_familiar = finding.verdict != "unfamiliar rows" and not has_unfamiliar_batch
        verdict, estimate, labelled = estimator.estimate(finding, is_familiar)
        return Findings(
            verdict=verdict,
            estimate=estimate,
            labelled=labelled,
            rows=finding.batch.n_rows,
            rows_with_nuisance=finding.n_rows_with_bin if is_familiar else 0,
            moved=finding.shares.moved if is_familiar else None,
            features=_features(monitor, finding) if finding.verdict == "unfamiliar rows" else [],
        )

    def of_batch(batch: Batch) -> Findings:
        if batch.n_rows < MIN_ROWS:
            return Findings(
                rows=batch.n_rows,
                rows_with_nuisance=0,
                verdict=None,
                estimate=None,
                labelled=None,
                moved=None,
                features=[],
            )
        return findings(examine(batch, monitor.mixture, monitor.ranges, ignored_columns=by_columns))

    by_batch: list[BatchSummary] = [{"name": name, **of_batch(batch)} for name, batch in batches.items()]
    finding = examine(whole, monitor.mixture, monitor.ranges)
    # One unfamiliar batch may be too small to show among all the rows.
    overall = findings(finding, any(each["verdict"] == "unfamiliar rows" for each in by_batch))
    is_familiar = overall["verdict"] != "unfamiliar rows"
    label, nuisance = estimator.label.name, monitor.fit.held_out.nuisance_name
    cells, of_classes = cell_shares(monitor, finding, label) if is_familiar else ([], [])
    change = split_change(monitor, estimator, whole)
    if overall["labelled"]:
        notes = [*notes, *_change_notes(change, overall["labelled"]["rows"], sites.can_read, nuisance)]
    if by_columns:
        notes = [
            *notes,
            f"{by} is also a feature, so it is judged only over all the rows. The more the model rests on it, the "
            "rougher each batch's estimates are, and the likelier it looks unfamiliar.",
        ]
    return {
        "version": VERSION,
        "unspur": __version__,
        "confidence": CONFIDENCE,
        "metric": metric_summary(estimator.metric),
        "label": label,
        "nuisance": nuisance,
        **overall,
        "today": estimator.today,
        "change": change,
        "predicts_one_class": estimator.predicts_one_class,
        "cells": cells,
        "can_adapt": can_adapt,
        "is_informative": finding.shares.is_informative,
        "by": by,
        "batches": by_batch,
        "notes": notes
        + (
            _notes(finding.shares, label, nuisance) + of_classes + sites.notes(finding) if is_familiar else []
        ),
    }


def _features(monitor: Monitor, finding: Finding) -> list[FeatureDeparture]:
    """The features that are outside their ranges, or else the few that moved most."""
    features = monitor.departures(finding)
    return [each for each in features if each["is_outside"]][:_MAX_OUTSIDE] or features[:_MAX_INSIDE]


def _change_notes(change: Change | None, n_labelled: int, can_read: bool, nuisance: str) -> list[str]:
    if change is None:
        advice = (
            f"To see why the score changed, give the {nuisance} of {MIN_ROWS} or more labelled rows, with "
            "nuisance= or --nuisance."
        )
        return [advice] if can_read else []
    if n_left_out := n_labelled - change["rows"]:
        return [
            f"The split of the change leaves out {counted(n_left_out, 'labelled row')} whose {nuisance} is missing."
        ]
    return []


def _notes(shares: Shares, label: str, nuisance: str) -> list[str]:
    if shares.is_informative:
        return []
    return [
        f"These rows say little of how {label} now goes with {nuisance}: they are few, or the features "
        "hardly tell it. The cells' shares are only the known mix that looks most like them, and a further shift "
        "could go unseen. The score's interval allows for that."
    ]
