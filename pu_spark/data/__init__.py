"""The config, column roles, labels and files: what a job is given, whichever engine runs it."""
