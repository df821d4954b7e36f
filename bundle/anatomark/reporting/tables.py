"""Tables for a paper: as text, on one page with plots, as LaTeX and as CSV."""

import base64
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from html import escape
from pathlib import Path
from typing import Any

from anatomark import __version__
from anatomark.io import files

FOLDED = 60  # rows; the page folds a longer table away
LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "<": "$<$", ">": "$>$"}
LATEX |= {"|": r"\textbar{}", "[": "{[}", "]": "{]}", "*": "{*}"} | {each: f"\\{each}" for each in "&%$#_{}"}
STYLE = """
body { max-width: 1100px; margin: 24px auto; padding: 0 16px; font: 15px/1.4 system-ui, sans-serif; color: #1c2026; }
h2, summary { margin-top: 28px; font-size: 18px; font-weight: 600; } small { color: #58616d; } img { max-width: 100%; }
div { overflow-x: auto; } table { border-collapse: collapse; font-size: 13px; font-variant-numeric: tabular-nums; }
th, td { padding: 3px 9px; border-bottom: 1px solid #dde1e7; text-align: right; } .text { text-align: left; }
td { white-space: nowrap; } th { vertical-align: bottom; border-color: #1c2026; }"""


@dataclass
class Table:
    """`columns` has, by the key of a row's value, its heading and its format. Text has the format ""."""

    name: str  # in its file's name
    title: str
    columns: Mapping[str, tuple[str, str]]
    rows: Sequence[Mapping[str, Any]]
    note: str = ""

    def cells(self) -> list[list[str]]:
        def cell(value: Any, form: str) -> str:
            return "" if value is None else " ".join(format(value, form.replace(".", "z.")).split())

        body = [[cell(row.get(key), form) for key, (_, form) in self.columns.items()] for row in self.rows]
        return [[" ".join(heading.split()) for heading, _ in self.columns.values()], *body]

    @property
    def is_text(self) -> list[bool]:
        return [not form for _, form in self.columns.values()]

    def as_text(self) -> str:
        cells = self.cells()
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        forms = [f"{'<' if left else '>'}{width}" for left, width in zip(self.is_text, widths, strict=True)]
        return "\n".join("  ".join(map(format, row, forms, strict=True)).rstrip() for row in cells)

    def as_html(self) -> str:
        def line(row: list[str], tag: str) -> str:
            kinds = (' class="text"' * left for left in self.is_text)
            return "<tr>" + "".join(f"<{tag}{kind}>{escape(each)}" for each, kind in zip(row, kinds, strict=True))

        headings, *body = self.cells()
        rows = "\n".join([line(headings, "th"), *(line(row, "td") for row in body)])
        table = f"<p><small>{escape(self.note)}</small></p><div><table>{rows}</table></div>"
        if len(body) > FOLDED:
            return f"<details><summary>{escape(self.title)}</summary>{table}</details>"
        return f"<h2>{escape(self.title)}</h2>{table}"

    def as_latex(self) -> str:
        """It needs the package booktabs."""

        def line(row: list[str]) -> str:
            plain = ("".join(LATEX.get(each, each) for each in cell) for cell in row)
            return " & ".join(re.sub(r"^-(?=\d)", "$-$", cell) for cell in plain) + r" \\"

        headings, *body = map(line, self.cells())
        start = rf"\begin{{tabular}}{{{''.join('l' if left else 'r' for left in self.is_text)}}}"
        return "\n".join([start, r"\toprule", headings, r"\midrule", *body, r"\bottomrule", r"\end{tabular}", ""])

    def as_rows(self) -> Iterable[list[Any]]:
        yield [heading for heading, _ in self.columns.values()]
        for row in self.rows:
            yield [float(f"{value:.6g}") if isinstance(value := row.get(key), float) else value for key in self.columns]


def _as_figure(title: str, png: str) -> str:
    return f'<h2>{title}</h2><img alt="{title}" src="data:image/png;base64,{png}">'


@dataclass
class Paper:
    """The files `STEM.html`, and `STEM-NAME.csv` and `.tex` for each of the `tables` that there may be."""

    folder: Path
    stem: str
    tables: Sequence[str]

    @property
    def page(self) -> Path:
        return self.folder / f"{self.stem}.html"

    def file(self, name: str, suffix: str) -> Path:
        return self.folder / f"{self.stem}-{name}.{suffix}"

    @property
    def paths(self) -> list[Path]:
        return [self.page, *(self.file(name, suffix) for name in self.tables for suffix in ("csv", "tex"))]

    def write(self, title: str, lines: Sequence[str], tables: Sequence[Table], plots: Mapping[str, bytes]) -> None:
        """`plots` are PNGs by their titles. A table with no rows is left out."""
        tables = [table for table in tables if table.rows]
        for table in tables:
            files.write_csv(self.file(table.name, "csv"), table.as_rows())
            files.write_text(self.file(table.name, "tex"), table.as_latex())
        parts = [
            f'<!doctype html><html lang="en"><meta charset="utf-8"><title>{escape(title)}</title>',
            f'<meta name="viewport" content="width=device-width"><style>{STYLE}</style><h1>{escape(title)}</h1>',
            *(f"<p>{escape(line)}</p>" for line in lines),
            *(table.as_html() for table in tables),
            *(_as_figure(escape(name), base64.b64encode(png).decode()) for name, png in plots.items()),
            f"<p><small>Anatomark {__version__}. Each table is also here as CSV and LaTeX.</small></p></html>\n",
        ]
        files.write_text(self.page, "\n".join(parts))
