"""Filling in a page's template. A page is one file, and needs neither a network nor scripts."""

from pathlib import Path

from ...base.formatting import counted
from ...base.text import printable, shortened
from .hover import MOST_MARKS

_LONGEST_CELL = 130  # a C++ kernel's whole name can fill a screen, so a longer cell is folded


def render(template: str, **values: object) -> str:
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters |= {"counted": counted, "printable": printable, "shortened": shortened}
    environment.globals |= {"LONGEST_CELL": _LONGEST_CELL, "MOST_MARKS": MOST_MARKS}
    return environment.get_template(template).render(**values)


def is_our_page(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return b'name="generator" content="objblas"' in file.read(200)
