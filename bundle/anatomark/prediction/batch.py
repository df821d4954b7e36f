"""A batch of files: which images it holds, where their results go, and writing them."""

import logging
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from ignite.engine import Engine, Events
from tqdm import tqdm

from anatomark import files
from anatomark.data.images import OVERLAY_SUFFIX, as_spacing, find_images
from anatomark.errors import IncompleteBatch, InputError
from anatomark.prediction.overlay import draw_overlay
from anatomark.prediction.predictor import Sample, as_result
from anatomark.store import StoredModel

log = logging.getLogger(__name__)


class Batch:
    """Lists the inputs and checks their outputs before any work; as a handler, writes each result."""

    def __init__(
        self,
        inputs: files.PathLike | Sequence[files.PathLike] | None,
        output_dir: files.PathLike | None,
        model: StoredModel,
        spacing: float | Sequence[float] | None = None,
        overwrite: bool = False,
    ) -> None:
        self.model, self.written, self.strays = model, list[Path](), 0
        self.folder = files.as_path(output_dir or files.free_folder(Path("runs/results")), "output_dir")
        self.inputs = [
            files.as_path(p, "an input") for p in (inputs if isinstance(inputs, list | tuple) else [inputs]) if p
        ]
        named = self._name_images()
        files.refuse_existing((path for name, _ in named for path in self._outputs(name)), overwrite)
        spacing_mm = as_spacing(spacing)
        self.items: list[Sample] = [{"image": path, "name": name, "spacing_mm": spacing_mm} for name, path in named]

    def _name_images(self) -> list[tuple[str, Path]]:
        named: dict[str, tuple[str, Path]] = {}
        for source in self.inputs:
            if not source.exists():
                raise InputError(f"{source}: no such file or folder")
            found, strays = find_images(source) if source.is_dir() else ([source], 0)
            if not found:
                raise InputError(f"{source}: holds no PNG, JPEG, BMP or TIFF images")
            self.strays += strays
            for path in found:
                name = path.relative_to(source).as_posix() if source.is_dir() else path.name
                # Letter case does not tell two files apart on macOS and Windows.
                _, other = named.setdefault(name.casefold(), (name, path))
                if other.resolve() != path.resolve():
                    raise InputError(f"{other} and {path} would both be written to {self._outputs(name)[0]}")
        return list(named.values())

    def _outputs(self, name: str) -> tuple[Path, Path]:
        return self.folder / f"{name}.json", self.folder / f"{name}{OVERLAY_SUFFIX}"

    def attach(self, engine: Engine) -> None:
        engine.add_event_handler(Events.STARTED, self._start)
        engine.add_event_handler(Events.ITERATION_COMPLETED, self._write)
        engine.add_event_handler(Events.COMPLETED, self._wait)

    def _start(self) -> None:
        if not self.inputs:
            raise InputError("pass --dataset_dir, an image or a folder of images")
        self.folder.mkdir(parents=True, exist_ok=True)
        # Each picture is drawn while the next image is read: neither can use more than one core.
        self.writer = ThreadPoolExecutor(1)
        self.pending: Future[None] | None = None
        self.bar = tqdm(total=len(self.items), desc="predicting", unit=" images", disable=None, leave=False)

    def _write(self, engine: Engine) -> None:
        sample: Sample = {**engine.state.output, **engine.state.batch}  # type: ignore[dict-item]
        self._wait()
        self.pending = self.writer.submit(self._save, sample)

    def _wait(self) -> None:
        if self.pending is not None:
            self.pending.result()

    def _save(self, sample: Sample) -> None:
        result = as_result(sample, self.model)
        result_path, overlay_path = self._outputs(sample["name"])
        with files.atomic(overlay_path) as partial:
            draw_overlay(sample["image"], sample["to_input"], result["landmarks"]).save(partial, "JPEG", quality=90)
        files.write_json(result_path, result)
        self.written.append(result_path)
        self.bar.update()

    def finish(self, failures: list[str]) -> list[Path]:
        self.bar.close()
        self.writer.shutdown()
        strays = f"; passed over {self.strays} other file(s)" if self.strays else ""
        log.info("Wrote the landmarks and a picture of %d image(s) to %s%s.", len(self.written), self.folder, strays)
        if failures:
            raise IncompleteBatch(failures)
        return self.written
