"""Prepares a `PretrainedEncoder` and the training rows for fine-tuning."""

import copy
import json
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import nn

from ..._data.encoder import FeatureEncoder
from ..._data.table import count_columns
from ..._errors import UnspurError, listing, warn
from .._inputs import Examples, NetworkInput, read_examples
from .._settings import check_integers
from .body import Backbone, PretrainedBody, Tokens, portable_config
from .encoder import PretrainedEncoder, read_images, text_columns
from .files import locate
from .image_steps import read_preparation
from .networks import ImageNetwork, TextNetwork, load_network
from .text_steps import NORMALIZE, TextSteps, read_text_steps


def to_fine_tune(encoder: PretrainedEncoder, features: Any) -> NetworkInput:
    """The training rows as the network's inputs, with a trainable copy of the pretrained model."""
    check_integers(encoder, "image_size", "last_blocks", choices=(None,))
    files = locate(encoder.model)
    if files.takes_text == isinstance(features, Examples):
        takes, other = ("text", "microsoft/resnet-18") if files.takes_text else ("images", "a text model")
        raise UnspurError(
            f"{files.name} encodes {takes}, which X does not hold. Give {takes}, or choose {other}."
        )
    network = load_network(files, "cpu")
    config = json.dumps(portable_config(json.loads(network.model.config.to_json_string(use_diff=False))))
    backbone = Backbone(files.name if files.on_hub else files.folder.name, config, 0, None, None)
    if isinstance(network, TextNetwork):
        steps = read_text_steps(files)
        tokens = _tokens(network, steps, _text_positions(encoder, features))
        width = network.embed(np.array([""], dtype=object), steps).shape[1]
        # The network does not use the `FeatureEncoder`. It is kept so that `monitor` can detect drift in the
        # words.
        given = NetworkInput(read_examples(tokens.ids(features), "auto"), FeatureEncoder.fit(features))
        backbone = replace(backbone, width=width, tokens=tokens)
    else:
        assert isinstance(network, ImageNetwork)
        preparation = read_preparation(files).at_size(encoder.image_size)
        sample = read_images(features.fetch(next(features.blocks())), 1, files.name)
        width, given = network.embed(sample[:1], preparation).shape[1], NetworkInput(features, None)
        backbone = replace(backbone, width=width, preparation=preparation)
    model = copy.deepcopy(network.model).requires_grad_(True)
    if encoder.last_blocks is not None:
        _freeze_all_but(model, int(encoder.last_blocks), files.name)
    if backbone.preparation is not None:
        model = model.to(memory_format=torch.channels_last)
    return replace(given, body=PretrainedBody(model, backbone))


def columns_read(encoder: PretrainedEncoder, table: pd.DataFrame) -> pd.DataFrame:
    """The columns that the network reads. Other columns are neither required nor monitored in new rows."""
    takes_text = locate(encoder.model).takes_text
    return table.iloc[:, sorted(_text_positions(encoder, table))] if takes_text else table


def _text_positions(encoder: PretrainedEncoder, table: Any) -> tuple[int, ...]:
    if not isinstance(table, pd.DataFrame):
        names = chosen = list(map(str, range(count_columns(table))))
    else:
        names = list(map(str, table.columns))
        if len(names) <= 2 and encoder.columns is None and all(each.kind == "O" for each in table.dtypes):
            # Short texts can look like categories, so accept those too. IDs and dates are left out.
            kinds = zip(names, FeatureEncoder.fit(table).kinds, strict=True)
            chosen = [name for name, kind in kinds if kind in ("text", "category")] or names
        else:
            chosen = text_columns(table, encoder.columns)
    if len(chosen) > 2:
        raise UnspurError(
            f"A network is fine-tuned on one text or a pair, but X has {listing(chosen)}. Join or drop columns, or "
            "name one or two in the encoder's `columns`."
        )
    if others := [name for name in names if name not in chosen]:
        warn(
            f"The network reads only {listing(chosen)}, and not {listing(others)}. A frozen encoder can use numbers "
            "and categories too."
        )
    return tuple(map(names.index, chosen))


def _tokens(network: TextNetwork, steps: TextSteps, positions: tuple[int, ...]) -> Tokens:
    tokenizer = network.tokenizer
    if not hasattr(tokenizer, "backend_tokenizer"):
        raise UnspurError(
            f"The tokenizer of {network.name} cannot be saved in a model file. Choose another model."
        )
    return Tokens(
        tokenizer.backend_tokenizer.to_str(),
        network.max_tokens(steps),
        positions,
        steps.prefix,
        steps.poolings,
        tokenizer.pad_token_id or 0,
        steps.lowers_case,
        network.unpooled_tokens(steps),
        # The body standardises its output, which takes the place of a last normalisation.
        steps.layers[:-1] if steps.layers[-1:] == (NORMALIZE,) else steps.layers,
    )


def _freeze_all_but(model: nn.Module, count: int, name: str) -> None:
    """Freeze all parameters before the last `count` blocks. The blocks are the largest `ModuleList`."""
    lists = [each for each in model.modules() if isinstance(each, nn.ModuleList)]
    blocks = max(
        lists,
        key=lambda each: sum(parameter.numel() for parameter in each.parameters()),
        default=nn.ModuleList(),
    )
    if count > len(blocks):
        raise UnspurError(
            f"{name} has {len(blocks)} blocks, not {count}. Give fewer, or leave last_blocks out to tune all."
        )
    first = next(blocks[-count].parameters())
    for parameter in model.parameters():
        if parameter is first:
            break
        parameter.requires_grad_(False)
