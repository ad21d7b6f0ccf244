"""Scores for detections, per class and size."""
