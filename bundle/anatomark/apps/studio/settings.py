"""The options that a studio keeps from one start to the next."""

import logging
from dataclasses import dataclass
from pathlib import Path

from anatomark.apps.studio.project import write_durably
from anatomark.errors import InputError, check_format
from anatomark.io import files
from anatomark.io.images.header import as_spacing
from anatomark.model.layout import SHIPPED_MODELS, find_model

log = logging.getLogger(__name__)
FORMAT, FILE = 1, "settings.json"


@dataclass(frozen=True)
class Settings:
    """A studio's model and spacing. They are kept, so that all images of a project are measured at one scale."""

    model: files.PathLike | None = None
    spacing_mm: list[float] | None = None

    def completed(self, folder: Path) -> Settings:
        """Return these settings, with each missing one taken from the last start in this folder."""
        if not (path := folder / FILE).exists():
            return self
        if not isinstance(kept := files.read_json(path), dict):
            raise InputError(f"{path}: is not a studio's settings; delete it")
        check_format(path, kept.get("format"), FORMAT)
        try:
            if self.model is None and kept.get("model") is not None:
                find_model(kept["model"])
                log.info("The model is %s, as before.", kept["model"])
            if (spacing := self.spacing_mm) is None and (spacing := as_spacing(kept.get("spacing_mm"))):
                log.info("The spacing is %s mm, as before.", " x ".join(f"{side:g}" for side in spacing))
        except InputError as error:
            raise InputError(f"{path}: {error}. Give the option again, or delete this file") from None
        return Settings(self.model or kept.get("model"), spacing)

    def save(self, folder: Path) -> None:
        by_name = self.model is None or self.model in SHIPPED_MODELS
        model = self.model if by_name else str(Path(str(self.model)).resolve())
        write_durably(folder / FILE, {"format": FORMAT, "model": model, "spacing_mm": self.spacing_mm})
