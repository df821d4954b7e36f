"""Files in: images, anatomies, labels and datasets."""
