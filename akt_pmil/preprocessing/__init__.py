"""Transformers of the instances of bags, and pipelines that carry sources and instances."""

from akt_pmil.preprocessing._pipeline import BagPipeline, make_bag_pipeline
from akt_pmil.preprocessing._transformer import BagScaler, BagTransformer

__all__ = ["BagPipeline", "BagScaler", "BagTransformer", "make_bag_pipeline"]
