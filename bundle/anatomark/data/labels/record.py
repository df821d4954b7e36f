"""What every label reader returns."""

from dataclasses import dataclass, field


@dataclass
class Record:
    """One rater's labels for one image, before names and files are matched."""

    image: str  # as the labels call it
    where: str  # file and line, for messages
    points: list[tuple[str, list[float]]] = field(default_factory=list)  # NaN for a missing point
    spacing_mm: list[float] | None = None
    subject: str | None = None
    split: str | None = None
