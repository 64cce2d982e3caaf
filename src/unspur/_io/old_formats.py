"""Bring the content of an older model file up to date. `load` does this once, so no other code meets the old forms.

A field that was only added needs nothing here, since it has a default. The records of higher layers are reached by
their tags, which are part of the file format.

An older model must also go on predicting the same. Where that takes other arithmetic at each prediction, a stored flag
selects it: `TextColumn.is_composed`, `ColumnFormat.zone`, `ImageFormat.has_standard_dicom`, and a
pretrained encoder's `as_first_released`. One that stored no `steps` gets them from `neural/_pretrained/old_steps.py`.
"""

import re
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np

from .._data.encoder import FeatureEncoder
from .._data.numbers import Standardiser
from .._data.schema import Schema
from .._data.task import Classification
from .._records import CLASS_OF_TAG, TAG_OF_CLASS, record

_INFERRED_NAME = "inferred shortcut"


def upgraded(content: dict[str, Any]) -> dict[str, Any]:
    """The content as this release would have saved it. That of a current file comes back the same."""
    fit, settings = content["fit"], content["settings"]
    if isinstance(fit, _OldIRM):
        fit = _as_irm_fit(fit)
    if TAG_OF_CLASS[type(fit)] == "fit":
        # Version 0.1 kept these two settings in the fit alone.
        base_score = {"base_score": list(fit.base_score)} if fit.base_score else {}
        settings = {"method": fit.method} | base_score | settings
        fit = replace(fit, held_out=_with_inferred_name(fit.held_out))
    if settings.get("encoder"):
        settings = settings | {"encoder": _with_pooling_flags(settings["encoder"])}
    if fit.columns is not None and fit.predictor.encoder is not None:
        embedded = fit.predictor.encoded_names if settings.get("encoder") else None
        fit = replace(fit, columns=_full_schema(fit.columns, fit.predictor.encoder, embedded))
    return content | {"fit": fit, "settings": settings}


def _with_pooling_flags(encoder: dict[str, Any]) -> dict[str, Any]:
    """A pretrained encoder of version 0.1 embedded no pairs of texts, and pooled as that version did."""
    saved, flags = dict(encoder.get("pairs", ())), {"as_pair": False, "as_first_released": True}
    missing = [(name, value) for name, value in flags.items() if name not in saved]
    return encoder | {"pairs": [*saved.items(), *missing]} if missing else encoder


def _full_schema(schema: Schema, encoder: FeatureEncoder, embedded: tuple[str, ...] | None) -> Schema:
    """Older schemas lack the categories and time zones, and the oldest the kinds too. The encoder has them all."""
    full, scaler = schema.with_encoding(encoder, embedded), encoder.scaler
    if schema.kinds is not None:
        return replace(full, kinds=schema.kinds)
    if not isinstance(scaler, Standardiser) or schema.names is None:
        return full
    # Only the scaler shows which numbers may have been booleans: zeros and ones have a mean and spread in these limits.
    may_be_boolean = (scaler.centre >= 0) & (scaler.centre <= 1) & (scaler.scale < 0.51)
    encoded = zip(schema.labels if embedded is None else embedded, encoder.kinds, strict=False)
    numbers = [name for name, kind in encoded if kind == "number"]
    return full.with_booleans(set(compress(numbers, may_be_boolean)))


def _with_inferred_name(held_out: Any) -> Any:
    """Older files show that a nuisance was inferred only by its name, which may be one of a list."""
    if _INFERRED_NAME in (*re.split(", | and ", held_out.nuisance_name), *held_out.alone):
        return replace(held_out, inferred_name=_INFERRED_NAME)
    return held_out


@record("reader")
class _OldIRMInput:
    columns: Schema | None
    encoder: FeatureEncoder | None
    layout: Any


@record("irm")
class _OldIRM:
    """An IRM classifier from before it shared the "networks" record with NuRD."""

    reader: _OldIRMInput
    classes: np.ndarray
    environment: np.ndarray | None
    body: Any
    state: dict[str, np.ndarray]


def _as_irm_fit(old: _OldIRM) -> Any:
    width = Classification(len(old.classes)).n_outputs
    identity = CLASS_OF_TAG["linear"](np.eye(width), np.zeros(width))
    networks = CLASS_OF_TAG["networks"](
        old.reader.encoder, old.reader.layout, old.body, (old.state,), (identity,), identity, -np.inf
    )
    return CLASS_OF_TAG["irm-fit"](old.reader.columns, old.classes, old.environment, networks)
