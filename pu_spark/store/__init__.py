"""What a job keeps: its Delta tables and its model files."""
