"""The DICOM files that a document refers to. Only the DICOM documents take a patient's identity from them."""

import io
from pathlib import Path
from typing import Any

from highdicom import UID

from anatomark import __version__
from anatomark.errors import ImageError
from anatomark.io.images.dicom import dicom_files, read_tags
from anatomark.reporting.documents import NOT_DICOM

NEEDED = ("StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID", "SOPClassUID")
MAY_BE_EMPTY = ["PatientID", "PatientName", "PatientBirthDate", "PatientSex", "AccessionNumber", "StudyID"]
MAY_BE_EMPTY += ["StudyDate", "StudyTime"]


def source_tags(image: Path, most: int | None = None) -> list[Any]:
    """Return the tags of the image's file, or of its series' files."""
    if not (paths := dicom_files(image)):
        raise ImageError(f"{image}: {NOT_DICOM}")
    sources = [read_tags(path, stop_before_pixels=True) for path in paths[:most]]
    for tags in sources:
        if lacking := [keyword for keyword in NEEDED if not tags.get(keyword)]:
            raise ImageError(f"{image}: has no {lacking[0]}, which a report must refer to")
    sources[0].decode()  # since the documents are in UTF-8
    for keyword in MAY_BE_EMPTY:
        sources[0].setdefault(keyword)
    return sources


def new_series(number: int, description: str) -> dict[str, Any]:
    """Return highdicom's arguments for the only object of a new series."""
    own = {"series_instance_uid": UID(), "sop_instance_uid": UID(), "series_number": number, "instance_number": 1}
    maker = {"manufacturer": "Anatomark", "manufacturer_model_name": "Anatomark", "software_versions": __version__}
    return own | maker | {"series_description": description, "specific_character_set": "ISO_IR 192"}


def encoded(dataset: Any) -> bytes:
    dataset.SpecificCharacterSet = "ISO_IR 192"
    dataset.save_as(stream := io.BytesIO())
    return stream.getvalue()
