"""Frozen pretrained encoders for images and text."""

from .encoder import PretrainedEncoder

__all__ = ["PretrainedEncoder"]
