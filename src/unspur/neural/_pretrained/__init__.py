"""Pretrained networks for images and text, frozen or fine-tuned."""

from .encoder import PretrainedEncoder

__all__ = ["PretrainedEncoder"]
