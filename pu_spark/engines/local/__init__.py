"""The engine for tables that fit in memory: Arrow and threads, with no JVM."""
