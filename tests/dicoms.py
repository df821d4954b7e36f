"""Writing DICOM files as a PACS would, patient tags included."""

import numpy as np
import SimpleITK as sitk
from pydicom import Dataset, uid
from pydicom.dataset import FileMetaDataset

PATIENT = {"PatientName": "Zyxwv^Qponm", "PatientID": "ID-77120931", "PatientBirthDate": "19870623"}


def write_dicom(path, pixels, kind=uid.DigitalXRayImageStorageForPresentation, syntax=None, **tags):
    data = Dataset()
    data.file_meta = FileMetaDataset()
    data.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    data.SOPClassUID, data.SOPInstanceUID = kind, uid.generate_uid()
    if pixels is not None:
        data.Rows, data.Columns = pixels.shape
        data.SamplesPerPixel, data.PhotometricInterpretation = 1, "MONOCHROME2"
        data.BitsAllocated, data.PixelRepresentation = 8 * pixels.itemsize, int(pixels.dtype.kind == "i")
        data.BitsStored = 12 if pixels.dtype == np.uint16 else data.BitsAllocated
        data.HighBit, data.PixelData = data.BitsStored - 1, pixels.tobytes()
    data.update(PATIENT | tags)
    if syntax == uid.RLELossless:
        data.compress(syntax)
    elif syntax:
        data.file_meta.TransferSyntaxUID = syntax
    data.save_as(path, enforce_file_format=True)
    return path


def write_compressed(path, pixels, compressor):
    """ITK's "JPEG" is JPEG Lossless."""
    writer = sitk.ImageFileWriter()
    writer.SetFileName(str(path))
    writer.SetUseCompression(True)
    writer.SetCompressor(compressor)
    writer.Execute(sitk.GetImageFromArray(pixels))
    return path
