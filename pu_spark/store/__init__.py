"""What is read from and written to storage: inputs, Delta outputs and models."""
