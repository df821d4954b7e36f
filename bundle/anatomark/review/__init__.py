"""The review page: one HTML file for a batch, which works offline."""
