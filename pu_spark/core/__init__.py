"""The ideas that every layer shares: batches, sources, methods, models, keyed draws and errors."""
