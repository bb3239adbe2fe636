"""The input of a job: its config, its files and the roles of its columns."""
