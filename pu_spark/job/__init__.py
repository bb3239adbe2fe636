"""The steps of a run, its checks against earlier runs, and the verdicts that come back from it."""
