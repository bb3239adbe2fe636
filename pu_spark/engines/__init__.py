"""Tables in pandas and in Spark, behind one interface."""
