"""The verb `studio`."""

import contextlib
import logging
import os
import webbrowser
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from anatomark.apps.guard import Guard, address, listen, token_for
from anatomark.apps.studio.library import Library
from anatomark.apps.studio.project import FOLDER, Project
from anatomark.apps.studio.seeding import is_results, seed, take_landmarks
from anatomark.apps.studio.session import Session
from anatomark.apps.studio.settings import Settings
from anatomark.errors import InputError
from anatomark.io import files
from anatomark.io.anatomies import load_anatomy
from anatomark.io.dataset import load_dataset
from anatomark.io.images.header import as_spacing
from anatomark.io.images.kinds import NAMED, find_images
from anatomark.io.sources import is_dataset
from anatomark.model.stored import StoredModel

log = logging.getLogger(__name__)
USUAL_PORT = 8100


def _library(source: Path) -> Library:
    if is_dataset(source):
        data = load_dataset(source)
        images = sorted({*(case.image for case in data.select("all")), *data.unlabelled})
        return Library(Path(os.path.commonpath([image.parent for image in images])), images)
    if not source.is_dir():
        raise InputError(f"{source}: is no folder")
    if is_results(source) and not find_images(source)[0]:
        raise InputError(
            f"{source}: holds results but not their images; run `anatomark studio IMAGES --labels {source}`"
        )
    folder = source.resolve()
    return Library(folder, [image for image in find_images(folder)[0] if folder / FOLDER not in image.parents])


def open_session(
    images: Path,
    model: files.PathLike | None = None,
    anatomy: files.PathLike | None = None,
    labels: Sequence[files.PathLike] = (),
    spacing: Any = None,
    may_be_empty: bool = False,
    **options: Any,
) -> Session:
    """Open the project of these images, or begin one. The `options` are `device` and `trust_model`."""
    given, library = None if anatomy is None else load_anatomy(anatomy), _library(images)
    settings = Settings(model, as_spacing(spacing)).completed(library.folder / FOLDER)
    start = None if settings.model is None else StoredModel(settings.model, trust_model=options["trust_model"])
    if not library.paths and not may_be_empty:
        raise InputError(f"{images}: holds no {NAMED} images")
    project = Project(library)
    try:
        if given is not None:
            take_landmarks(project, given)
        elif start is not None and project.anatomy is None:
            project.set_anatomy(start.anatomy)
        for source in [*[images] * is_dataset(images), *map(Path, labels)]:
            seed(project, source, settings.spacing_mm)
        settings.save(project.folder)
        return Session(project, start, settings.spacing_mm, options)
    except BaseException:
        project.owner.release()
        raise


def studio(
    images: files.PathLike,
    *,
    model: files.PathLike | None = None,
    anatomy: files.PathLike | None = None,
    labels: files.PathLike | Sequence[files.PathLike] = (),
    spacing: float | Sequence[float] | None = None,
    host: str = "127.0.0.1",
    port: int | None = None,
    browser: bool = True,
    trust_model: bool = False,
    device: str | None = None,
) -> None:
    """Serve the page that labels a folder of images or a dataset, until interrupted.

    `labels` are results, datasets or label files to start from. All work is kept in the images' folder `anatomark`,
    and so are `model` and `spacing`.
    """
    import uvicorn

    from anatomark.apps.studio.routes import studio_app

    source, token = files.as_path(images, "the images"), token_for(host)
    try:
        listening = listen(host, USUAL_PORT if port is None else port)
    except InputError:
        if port is not None:
            raise
        listening = listen(host, 0)
    options: dict[str, Any] = {"trust_model": trust_model, "device": device}
    with (
        listening,
        contextlib.closing(open_session(source, model, anatomy, files.several(labels), spacing, **options)) as session,
    ):
        url = address(listening, f"/?token={token}" if token else "/")
        log.info("The studio for %d image(s) is at %s", len(session.library.paths), url)
        log.info("Your work is saved as you go, in %s. Press Ctrl+C to stop.", session.project.folder)
        if browser:
            webbrowser.open(url)
        config = uvicorn.Config(
            Guard(studio_app(session), token), log_level="warning", ws="none", timeout_graceful_shutdown=2
        )
        with contextlib.suppress(KeyboardInterrupt):
            uvicorn.Server(config).run([listening])
