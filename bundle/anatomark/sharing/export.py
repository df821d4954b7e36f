"""The `export` verb."""

import logging
from pathlib import Path

from anatomark import files
from anatomark.errors import InputError
from anatomark.sharing.archive import checksum_of, write_zip
from anatomark.store import StoredModel
from anatomark.uncertainty.calibration import LEVEL

log = logging.getLogger(__name__)


def export(
    model: files.PathLike,
    *,
    zip: files.PathLike | None = None,
    onnx: files.PathLike | None = None,
    coverage: float | None = None,
    overwrite: bool = False,
) -> list[Path]:
    """Write a model as a zipped bundle, as an ONNX graph with regions of this `coverage`, or both."""
    if onnx is None and (zip is None or coverage is not None):
        raise InputError("export needs --zip FILE or --onnx FILE, and --coverage goes with the latter")
    if zip is not None and Path(zip).suffix != ".zip":
        raise InputError(f"{zip}: must end in .zip, for MONAI to unpack it")
    stored = StoredModel(model, LEVEL if coverage is None else coverage)
    written = ([] if zip is None else [Path(zip), checksum_of(Path(zip))]) + ([] if onnx is None else [Path(onnx)])
    files.refuse_existing(written, overwrite)
    if onnx is not None:
        from anatomark.sharing.onnx import write_onnx

        write_onnx(stored, Path(onnx))
    if zip is not None:
        write_zip(stored, Path(zip))
    log.info("Wrote %s.", ", ".join(map(str, written)))
    return written
