"""From scores to decisions: leaks, reasons, the audit and drift."""
