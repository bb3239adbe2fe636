"""Metrics and thresholds that need no negatives."""
