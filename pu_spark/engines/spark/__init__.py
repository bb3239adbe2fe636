"""The engine for tables of any size: pandas UDFs across partitions. Nothing else imports pyspark."""

import warnings

# PySpark would say this for each UDF that it is given. This package's are tested on pandas 3.
warnings.filterwarnings("ignore", "PySpark does not yet fully support pandas", FutureWarning)
