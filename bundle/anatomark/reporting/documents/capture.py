"""The tracing as a DICOM secondary capture, which any viewer shows."""

from typing import Any

import numpy as np
from highdicom.sc import SCImage

from anatomark.reporting.documents.finished import Finished
from anatomark.reporting.documents.study import encoded, new_series, source_tags
from anatomark.threads import no_warnings


def write(finished: Finished) -> bytes:
    (source,), picture = source_tags(finished.image, 1), np.asarray(finished.overlay())
    with no_warnings():  # they quote the values of tags
        series = new_series(9002, "Anatomark tracing")
        capture: Any = SCImage.from_ref_dataset(
            source, picture, "RGB", coordinate_system="PATIENT", patient_orientation=("L", "F"), **series
        )
        # highdicom asks for an orientation, but the standard lets it be empty, and none must be guessed.
        capture.PatientOrientation = source.get("PatientOrientation") if len(finished.result["size"]) == 2 else None
        capture.Laterality = source.get("Laterality")
        return encoded(capture)
