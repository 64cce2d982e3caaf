"""Invariant risk minimisation, with environments that are known, inferred, or made from a nuisance."""

from .classifier import IRMClassifier

__all__ = ["IRMClassifier"]
