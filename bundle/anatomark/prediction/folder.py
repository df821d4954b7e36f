"""A batch's output folder: each image's files, and the table, exports and review page that are made from them."""

import logging
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from anatomark import files
from anatomark.data.anatomy import Anatomy
from anatomark.data.images.kinds import OVERLAY_SUFFIX
from anatomark.errors import ImageError
from anatomark.prediction import exports
from anatomark.prediction.result import Result
from anatomark.review.page import write_pages
from anatomark.uncertainty.verdict import VERDICTS

log = logging.getLogger(__name__)


class ResultsFolder:
    def __init__(self, path: Path, names: list[str], formats: list[str], overwrite: bool) -> None:
        self.path, self.formats, self.overwrite = path, formats, overwrite
        self.exported = exports.places(path, names, formats)

    def result(self, name: str) -> Path:
        return self.path / f"{name}.json"

    def overlay(self, name: str) -> Path:
        return self.path / f"{name}{OVERLAY_SUFFIX}"

    def pictures(self, name: str) -> Path:
        """What the review page shows of an image, kept so that the page can be made again without the network."""
        return self.path / ".review" / f"{name}.pictures"

    def refuse_existing(self, names: list[str]) -> None:
        taken = (path for name in names for path in (self.result(name), *self.exported[name].values()))
        files.refuse_existing(taken, self.overwrite)

    def _read(self, images: dict[Path, str]) -> Iterator[Result]:
        """One at a time, so that memory does not grow with the batch."""
        return (files.read_json(self.result(name)) for name in images.values())

    def _export(self, image: Path, name: str, failures: list[str]) -> None:
        for kind, place in self.exported[name].items():
            if self.overwrite or not place.exists():  # one that is there may have been corrected
                try:
                    files.write_json(
                        place, exports.for_one_image(kind, files.read_json(self.result(name)), image, place)
                    )
                except ImageError as error:
                    failures.append(f"{error}, so it has no {kind} file")

    def sum_up(self, images: dict[Path, str], anatomy: Anatomy, dims: int, failures: list[str]) -> None:
        """Of the images that have a result. What cannot be exported is added to `failures`."""
        with files.beside(self.path / "results.csv", self.overwrite) as table:
            files.write_csv(table.partial, exports.csv_rows(anatomy, dims, self._read(images)))
        if "coco" in self.formats:
            with files.beside(self.path / "coco.json", self.overwrite) as coco:
                files.write_json(coco.partial, exports.coco(anatomy, self._read(images)))
        urgencies = [(VERDICTS.index(result["verdict"]), result["doubt"]) for result in self._read(images)]
        order = sorted(zip(urgencies, images.values(), strict=True), key=lambda pair: pair[0], reverse=True)
        shown = [(self.result(name), self.pictures(name)) for _, name in order]
        pages = write_pages(self.path, anatomy, shown, len(failures), self.overwrite)
        for image, name in images.items():
            self._export(image, name, failures)
        counts = Counter(verdict for verdict, _ in urgencies)
        log.info("Verdicts: %s.", ", ".join(f"{counts[index]} {name}" for index, name in enumerate(VERDICTS)))
        log.info("Review them in %s; the table is %s.", ", ".join(map(str, pages)), table.path)
