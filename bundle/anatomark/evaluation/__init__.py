"""Measuring a model: errors, their statistics, the occlusion test and cross-validation."""
