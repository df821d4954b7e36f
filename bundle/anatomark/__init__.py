"""Anatomark finds anatomical landmarks in radiographs.

The functions below are loaded on first use, because importing MONAI takes seconds.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from anatomark.errors import ImageError, IncompleteBatch, InputError

if TYPE_CHECKING:
    from anatomark.api import evaluate, load, predict, train
    from anatomark.data.importer import import_labels
    from anatomark.data.phantom import make_phantoms
    from anatomark.evaluation.folds import cross_validate
    from anatomark.prediction.explanation import explain

__version__ = "0.1.0"
__all__ = [
    "ImageError",
    "IncompleteBatch",
    "InputError",
    "cross_validate",
    "evaluate",
    "explain",
    "import_labels",
    "load",
    "make_phantoms",
    "predict",
    "train",
]

_HOMES = {
    "cross_validate": "evaluation.folds",
    "explain": "prediction.explanation",
    "import_labels": "data.importer",
    "make_phantoms": "data.phantom",
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'anatomark' has no attribute {name!r}")
    return getattr(import_module(f"anatomark.{_HOMES.get(name, 'api')}"), name)
