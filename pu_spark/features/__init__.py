"""Table columns to arrays, written once for both engines."""
