"""Put the sections into docs/performance.md, leaving the text around them as it is.

A section's opening comment holds its stamp. The page's one statement of where its figures come
from is made from all the stamps, so it stays true when only some groups are measured anew.
"""

import re
import textwrap
from collections import defaultdict

BLOCK = re.compile(r"<!-- begin (\S+)(?:: (.*))? -->")
LAST_HEADING = "## Running it"
WIDTH = 100


def with_block(page: str, name: str, markdown: str, stamp: str = "") -> str:
    """A name that the page lacks gets a section of its own, before the last."""
    begin, end = f"<!-- begin {name}{stamp and ': '}{stamp} -->", f"<!-- end {name} -->"
    block = "\n\n".join([begin, markdown, end])
    for found in BLOCK.finditer(page):
        if found[1] == name:
            return page[: found.start()] + block + page[page.index(end, found.end()) + len(end) :]
    place, heading = page.index(LAST_HEADING), name.replace("-", " ").capitalize()
    return f"{page[:place]}## {heading}\n\n{block}\n\n{page[place:]}"


def provenance(page: str) -> str:
    """The commonest stamp stands for the page, and the others are listed as exceptions."""
    sections = defaultdict(list)
    for found in BLOCK.finditer(page):
        if found[2]:
            heading = re.findall(r"^#+ (.+)", page[: found.start()], re.MULTILINE)[-1]
            sections[found[2]].append(f"*{heading}*")
    usual, *others = sorted(sections, key=lambda stamp: -len(sections[stamp]))
    lines = [f"The figures were measured {usual}{', except:' if others else '.'}"]
    lines += [f"- {', '.join(sections[stamp])}: {without(stamp, usual)}." for stamp in others]
    first, *rest = (textwrap.fill(line, WIDTH, break_on_hyphens=False) for line in lines)
    return "\n\n".join(filter(None, [first, "\n".join(rest)]))


def without(stamp: str, usual: str) -> str:
    """Only the parts of a stamp that differ from the usual one."""
    return ", ".join(part for part in stamp.split(", ") if part not in usual.split(", "))


def stamp_of(commits: set[str], dates: set[str], processor: str) -> str:
    commit, date = (" and ".join(sorted(each)) for each in (commits, dates))
    return f"at commit {commit}, on {date}, on {processor}"


def update(page: str, sections: dict[str, tuple[str, str]]) -> str:
    """The page with these sections, each its Markdown and its stamp."""
    for name, (markdown, stamp) in sections.items():
        page = with_block(page, name, markdown, stamp)
    return with_block(page, "provenance", provenance(page))
