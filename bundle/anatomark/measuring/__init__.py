"""Angles, distances, ratios and classes, from predicted points or from labels."""
