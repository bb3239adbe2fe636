"""CSV, TSV and JSON Lines, as people and spreadsheets save them, read into Arrow with no JVM."""

from pu_spark.store.text_files.files import TextFile, is_text_file, local_files
from pu_spark.store.text_files.options import FileOptions, Wanted
from pu_spark.store.text_files.table import read_text_table, typed_parts

__all__ = ["FileOptions", "TextFile", "Wanted", "is_text_file", "local_files", "read_text_table", "typed_parts"]
