"""The engine for tables of any size: pandas UDFs across partitions. Nothing else imports pyspark."""
