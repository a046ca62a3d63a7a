"""Policies: stored ones, and ones learned from a dataset."""
