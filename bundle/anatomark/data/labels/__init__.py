"""Readers of label files. Each gives one `Record` for each image that the file labels."""

from pathlib import Path

from anatomark.data.labels.isbi import read_isbi_folder
from anatomark.data.labels.record import Record
from anatomark.data.labels.table import read_table

__all__ = ["Record", "read_labels"]


def read_labels(path: Path) -> list[Record]:
    return read_isbi_folder(path) if path.is_dir() else read_table(path)
