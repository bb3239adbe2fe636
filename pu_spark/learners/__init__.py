"""Classifiers that methods are built from."""
