"""One DICOM file: a radiograph, or a volume in many frames. No tag but the geometry leaves the DICOM readers."""

from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from pydicom.uid import UID

from anatomark.io.images.dicom_pixels import frame_count, frames_of
from anatomark.io.images.dicom_spacing import pair, spacing_of
from anatomark.io.images.header import SEVERAL, Header, plausible
from anatomark.io.images.kinds import SERIES, kind_of
from anatomark.io.images.slices import Slice, slice_of, stacked, volume_of
from anatomark.threads import no_warnings


def read_tags(path: Path, **options: Any) -> Any:
    with no_warnings():  # they quote the values of tags
        return pydicom.dcmread(path, force=True, **options)


def dicom_files(image: Path) -> list[Path]:
    """Return the image's own file, or those of its series in their order. An image of another format has none."""
    from anatomark.io.images.series import slices_of

    if (kind := kind_of(image)) == SERIES:
        return [each.path for each in slices_of(image)]
    return [image] if kind == ".dcm" else []


def patient_of(image: Path) -> dict[str, int]:
    """Return a hash of each tag that says whose image this is, so that two can be compared. Other files have none."""
    if not (paths := dicom_files(image)):
        return {}
    tags = read_tags(paths[0], stop_before_pixels=True)
    with no_warnings():
        return {key: hash(str(tags.get(key)).strip()) for key in ("PatientID", "PatientBirthDate") if tags.get(key)}


def _class_of(tags: Any) -> UID:
    return UID(tags.get("SOPClassUID") or tags.file_meta.get("MediaStorageSOPClassUID") or "0")


def holds_no_image(path: Path) -> bool:
    """True of a DICOMDIR, a report or a presentation state. A damaged file counts as an image, to be reported."""
    try:
        tags = read_tags(path, stop_before_pixels=True)
        return "Rows" not in tags and "Image" not in _class_of(tags).name and _class_of(tags) != "0"
    except MemoryError:
        raise
    except Exception:  # pydicom raises many types on damaged files
        return False


def _header(tags: Any, path: Path) -> tuple[Header, list[Slice]]:
    """A volume's header comes with its frames, in their order along the third axis."""
    if not tags.get("Rows") or not tags.get("Columns"):
        raise ValueError("is a DICOM file that holds no image, or is cut short")
    if (count := frame_count(tags)) > 1:
        if len(tags.get("PerFrameFunctionalGroupsSequence") or []) != count:
            raise ValueError(SEVERAL)
        if len(frames := list(filter(None, (slice_of(tags, path, frame) for frame in range(count))))) < count:
            raise ValueError(f"has frames with no place in the patient, so it {SEVERAL}")
        return stacked(frames)
    ratio = pair(tags, "PixelAspectRatio")
    aspect = plausible([ratio[0] / ratio[1], 1]) if ratio and ratio[1] else None
    return Header((tags.Columns, tags.Rows), spacing_of(tags), None if aspect == [1, 1] else aspect), []


def read_header(path: Path, kind: str) -> Header:
    return _header(read_tags(path, stop_before_pixels=True), path)[0]


def read(path: Path, kind: str) -> tuple[Header, np.ndarray]:
    header, order = _header(read_tags(path, stop_before_pixels=True), path)  # its size may be refused
    frames = frames_of(path, read_tags(path), are_slices=bool(order))
    return header, volume_of(header, (frames[each.frame or 0] for each in order)) if order else frames[0]
