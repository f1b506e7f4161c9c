"""Turns data as users bring it into the engine's arrays, and results back into the users' terms."""

from kernfit._columns.bandwidths import bandwidth_matrix, join_bandwidth, split_bandwidth
from kernfit._columns.categories import read_declarations
from kernfit._columns.layout import Layout
from kernfit._columns.levels import Levels, level_weights
from kernfit._columns.linear import LinearTerms
from kernfit._columns.table import Header, Table, is_lone_value, read_table, result_shape
from kernfit._columns.vectors import read_clusters, read_one_column, read_targets, read_weights

__all__ = [
    "Header",
    "Layout",
    "Levels",
    "LinearTerms",
    "Table",
    "bandwidth_matrix",
    "is_lone_value",
    "join_bandwidth",
    "level_weights",
    "read_clusters",
    "read_declarations",
    "read_one_column",
    "read_table",
    "read_targets",
    "read_weights",
    "result_shape",
    "split_bandwidth",
]
