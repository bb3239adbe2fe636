"""Finds the files of a table, and reconciles their columns."""
