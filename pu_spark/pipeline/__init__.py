"""What the commands do to a job: a run, and the verdicts that come back from it."""
