"""Transformers of the instances of bags."""

from akt_pmil.preprocessing._scaler import BagScaler

__all__ = ["BagScaler"]
