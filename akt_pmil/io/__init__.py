"""Bag files and saved models. The names outside ``__all__`` serve the commands."""

from akt_pmil.io._read import files_read, read_bags, read_file
from akt_pmil.io._splits import read_splits
from akt_pmil.io.formats._archive import write_bags
from akt_pmil.io.formats._folders import is_feature_folder, walk
from akt_pmil.io.models._models import load_model, read_model, save_model, write_model
from akt_pmil.io.tables._columns import Column, ColumnOptions
from akt_pmil.io.tables._join import join_labels
from akt_pmil.io.tables._labels import label_key
from akt_pmil.io.tables._matching import align_features, match_names
from akt_pmil.io.tables._names import PHOTO_SUFFIXES, drop_split_folders, natural_order, side_of
from akt_pmil.io.tables._numbers import as_number
from akt_pmil.io.tables._table import listing, name_key, print_csv, quote, write_csv
from akt_pmil.io.tables._tags import (
    TagTable,
    folder_tags,
    make_tag_table,
    read_tag_table,
    table_name,
)

__all__ = ["load_model", "read_bags", "read_splits", "save_model", "write_bags"]
