"""How far points can be trusted: uncertainty measures, calibrated regions, and the verdict on an image."""
