"""Methods that rank hidden positives."""
