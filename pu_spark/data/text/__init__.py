"""Reads CSV, TSV and JSON Lines files as one typed table, by the rules in docs/files.md."""

from pu_spark.data.text.files import TextFile, has_text_ending
from pu_spark.data.text.options import TextColumns, TextOptions
from pu_spark.data.text.reader import read_text

__all__ = ["TextColumns", "TextFile", "TextOptions", "has_text_ending", "read_text"]
