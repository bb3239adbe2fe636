import pyarrow as pa
from deltalake import DeltaTable


def read(path):
    """A Delta table as pandas, without the product's own code."""
    table = DeltaTable(path)
    return pa.table(table.scan()).cast(pa.schema(table.schema().to_arrow())).to_pandas()
