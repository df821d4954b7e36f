"""Save corrected points from 3D Slicer to `anatomark serve`. The MONAI Label plugin's Submit button drops them.

Paste this file into Slicer's Python console once. Then call `save_points()` after correcting each image.
"""

import json
import os
import tempfile
from urllib.error import HTTPError
from urllib.parse import quote
from urllib.request import ProxyHandler, Request, build_opener
from uuid import uuid4


def upload(server, image_id, path):
    """Store a .mrk.json file as the image's final label."""
    boundary = uuid4().hex
    head = f'--{boundary}\r\nContent-Disposition: form-data; name="label"; filename="points.mrk.json"\r\n\r\n'
    with open(path, "rb") as stream:
        body = head.encode() + stream.read() + f"\r\n--{boundary}--\r\n".encode()
    url = f"{server.rstrip('/')}/datastore/label?image={quote(image_id, safe='')}"
    request = Request(url, body, {"Content-Type": f"multipart/form-data; boundary={boundary}"}, method="PUT")
    try:
        build_opener(ProxyHandler({})).open(request, timeout=60).close()
    except HTTPError as error:
        raise RuntimeError(json.load(error)["detail"]) from None


def save_points():
    """Upload the scene's one point list for the image that the MONAI Label module shows."""
    import slicer

    module, lists = slicer.modules.MONAILabelWidget, slicer.util.getNodesByClass("vtkMRMLMarkupsFiducialNode")
    lists = [node for node in lists if node.GetNumberOfDefinedControlPoints()]
    if len(lists) != 1:
        raise RuntimeError(f"the scene must hold one point list with points, and holds {len(lists)}")
    with tempfile.TemporaryDirectory() as folder:
        slicer.util.exportNode(lists[0], path := os.path.join(folder, "points.mrk.json"))
        upload(module.serverUrl(), module.current_sample["id"], path)
    print(f"Saved {lists[0].GetNumberOfDefinedControlPoints()} points for {module.current_sample['id']}.")
