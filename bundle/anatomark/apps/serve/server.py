"""Starting MONAI Label's own server with our app, and with defaults that are safe for patients' images."""

import json
import logging
import os
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from unittest.mock import patch

from anatomark.apps.guard import Guard, address, listen, token_for
from anatomark.apps.studio.project import FOLDER
from anatomark.apps.studio.settings import Settings
from anatomark.apps.studio.verb import open_session
from anatomark.errors import InputError, listing
from anatomark.io import files
from anatomark.io.images.header import as_spacing
from anatomark.io.images.kinds import find_images
from anatomark.model.layout import SHIPPED_MODELS
from anatomark.model.stored import StoredModel

log = logging.getLogger(__name__)


@contextmanager
def _configured(scratch: Path, studies: Path, conf: dict[str, Any], port: int) -> Iterator[None]:
    """MONAI Label reads its settings from the environment, as do the processes that it starts for training."""
    files.write_text(scratch / "main.py", "from anatomark.apps.serve.app import App\n")
    for name in ("uploads", "logs"):
        (scratch / name).mkdir()
    settings = {
        "APP_DIR": scratch,
        "STUDIES": studies,
        "APP_CONF": json.dumps(conf),
        "SERVER_PORT": port,
        "SESSION_PATH": scratch / "sessions",
        "AUTO_UPDATE_SCORING": "false",  # it would start a process for each next sample
    }
    environment = {f"MONAI_LABEL_{name}": str(value) for name, value in settings.items()}
    environment["PYTHONPATH"] = os.environ.get("PYTHONPATH", "")  # its background tasks fail without one
    logger = logging.getLogger("task_train")
    handlers = [logging.StreamHandler(), logging.FileHandler(scratch / "logs/app.log")]
    with (
        patch.dict(os.environ, environment),
        patch.object(tempfile, "tempdir", str(scratch / "uploads")),
        patch.multiple(logger, handlers=handlers, level=logging.INFO),
    ):
        yield


def _explain_errors(app: Any) -> None:
    from fastapi.responses import JSONResponse
    from monailabel.interfaces.exception import MONAILabelException

    for kind in (InputError, MONAILabelException, json.JSONDecodeError):
        app.add_exception_handler(
            kind, lambda _, error: JSONResponse({"detail": getattr(error, "msg", str(error))}, 400)
        )


def serve(
    studies: files.PathLike,
    model: files.PathLike | None = None,
    *,
    host: str = "127.0.0.1",
    port: int = 8000,
    spacing: Any = None,
    trust_model: bool = False,
    device: str | None = None,
) -> None:
    """Serve the images in `studies` until interrupted. Labels and newly trained models are kept in that folder.

    So are `model` and `spacing`, as by `studio`. If no model was ever given, it is `ceph`.
    """
    if not Path(studies).is_dir():
        raise InputError(f"{studies}: is no folder")
    settings = Settings(model, as_spacing(spacing)).completed(Path(studies, FOLDER))
    model, spacing = settings.model or "ceph", settings.spacing_mm
    folder = StoredModel(model, trust_model=trust_model).folder.resolve()
    if find_spec("monailabel") is None:
        raise InputError("serve needs MONAI Label: run `make label` in a checkout, and use .venv-label/bin/anatomark")
    if series := [str(image) for image in find_images(Path(studies))[0] if image.is_dir()]:
        log.warning("MONAI Label serves files, so save these DICOM series as NIfTI or NRRD:%s", listing(series))
    name = model if model in SHIPPED_MODELS else folder.name
    conf: dict[str, Any] = {"model": str(folder), "name": name, "spacing": spacing, "device": device}
    conf["trust_model"] = trust_model
    token, listening = token_for(host), listen(host, port)
    Path(studies, "labels/final").mkdir(parents=True, exist_ok=True)  # the studio then keeps its labels there too
    options: dict[str, Any] = {"device": device, "trust_model": trust_model}
    with (
        listening,
        closing(open_session(Path(studies), model, spacing=spacing, may_be_empty=True, **options)) as session,
        tempfile.TemporaryDirectory(prefix="anatomark-") as scratch,
        _configured(Path(scratch).resolve(), Path(studies).resolve(), conf, listening.getsockname()[1]),
    ):
        import uvicorn
        from monailabel.app import app
        from monailabel.interfaces.utils.app import app_instance
        from monailabel.utils.async_tasks.task import AsyncTask

        from anatomark.apps.studio.routes import studio_app

        _explain_errors(app)
        app.mount("/studio", studio_app(session))
        images = len(app_instance().datastore().list_images())
        log.info("The studio is at %s", address(listening, f"/studio/?token={token}" if token else "/studio/"))
        if token:
            log.info("Other clients must send the header 'Authorization: Bearer %s'.", token)
        log.info("Serving %s and %d image(s) at %s", name, images, address(listening, ""))
        try:
            uvicorn.Server(uvicorn.Config(Guard(app, token), log_level="warning", ws="none")).run([listening])
        finally:
            for method in ("train", "scoring", "batch_infer"):
                AsyncTask.stop(method)
