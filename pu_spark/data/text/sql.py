"""Runs queries in DuckDB, which is imported at the first of them."""

from functools import cache
from typing import Any

import pyarrow as pa


class QueryError(Exception):
    """DuckDB could not parse the text that a query reads."""


@cache
def _database() -> Any:
    import duckdb

    database = duckdb.connect(config={"autoinstall_known_extensions": False, "threads": 1})
    return database.execute("SET GLOBAL TimeZone = 'UTC'")


def query(sql: str, *parameters: object, cells: pa.Array | None = None) -> pa.Table:
    """Return the result of a query, which sees any `cells` as the column `cell` of the table `cells`."""
    import duckdb

    with _database().cursor() as cursor:
        if cells is not None:
            cursor.register("cells", pa.table({"cell": cells}))
        try:
            return cursor.sql(sql, params=parameters).to_arrow_table()
        except duckdb.InvalidInputException as error:
            raise QueryError(str(error)) from None
