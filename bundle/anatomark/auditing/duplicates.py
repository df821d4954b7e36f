"""Images that show the same exposure, even if resized, recompressed, mirrored or inverted."""

from collections.abc import Iterator

import numpy as np
from PIL import Image
from scipy.ndimage import gaussian_filter

SIDE = 64
SAME = 0.88  # correlation of the thumbnails' detail; different radiographs of one scanner reach 0.7
ROWS_AT_ONCE = 1024


def thumbnail(image: np.ndarray) -> np.ndarray:
    """The fine detail of a small copy, of unit length. What all radiographs of a kind share is coarse."""
    small = np.array(Image.fromarray(image).resize((SIDE, SIDE), Image.Resampling.BOX), np.float32)
    detail = small - gaussian_filter(small, 1.5)
    # A collimator's or ruler's edges are the same in each image of a scanner, and must not outweigh the anatomy.
    detail = np.tanh(detail / (2 * np.median(np.abs(detail)) + 1e-3 * np.ptp(small) + 1e-9))
    detail -= detail.mean()
    return (detail / max(float(np.linalg.norm(detail)), 1e-9)).astype(np.float32)


def find_duplicates(thumbnails: np.ndarray) -> Iterator[tuple[int, int, float]]:
    """Of (M, SIDE, SIDE): each image that repeats an earlier one, after the first such, with their similarity."""
    plain, mirrored = (each.reshape(len(thumbnails), -1) for each in (thumbnails, thumbnails[..., ::-1]))
    for start in range(0, len(plain), ROWS_AT_ONCE):
        rows, end = plain[start : start + ROWS_AT_ONCE], start + ROWS_AT_ONCE
        similarity = np.tril(np.maximum(abs(rows @ plain[:end].T), abs(rows @ mirrored[:end].T)), start - 1)
        for row in np.flatnonzero(similarity.max(1) > SAME):
            first = int((similarity[row] > SAME).argmax())
            yield first, start + int(row), float(similarity[row, first])
