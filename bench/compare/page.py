"""Put the sections into docs/performance.md, leaving the text around them as it is."""

import re
from pathlib import Path

from .machine import processor
from .section import Section
from .timing import Result
from .workspace import ROOT, folder, replace, size

PAGE = ROOT / "docs" / "performance.md"


def provenance(results: list[Result]) -> str:
    records = [each.timed[side.label] for each in results for side in each.case.ours]
    commits, dates = (
        ", ".join(sorted({each[key] for each in records})) for key in ("commit", "date")
    )
    return f"Commit {commits}, measured on {dates} on {processor()}."


def write(sections: dict[str, tuple[Section, list[Result]]]) -> Path:
    """A quick run writes to a copy of the page."""
    path, page = size(PAGE, folder() / PAGE.name), PAGE.read_text()
    for group, (section, results) in sections.items():
        begin, end = f"<!-- begin {group} -->", f"<!-- end {group} -->"
        if not (found := re.search(f"{begin}.*{end}", page, re.DOTALL)):
            raise SystemExit(f"{PAGE} needs the lines {begin} and {end}")
        block = "\n\n".join([begin, section.markdown(), provenance(results), end])
        page = page[: found.start()] + block + page[found.end() :]
        for name, draw in section.figures.items():
            (path.parent / name).parent.mkdir(exist_ok=True)
            draw(path.parent / name)
    replace(path, lambda partial: partial.write_text(page))
    return path
