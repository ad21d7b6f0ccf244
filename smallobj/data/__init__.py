"""Datasets on disk: labels, splits, pixels and masks."""
