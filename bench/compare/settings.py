"""bench/settings.json: the peers' settings that the search found, so that a rerun need not search.

They hold for the full sizes, on the published data, with that number of cores.
"""

from typing import Any

from .workspace import CORES, DATA_DIR, ROOT, load, options, save

PATH = ROOT / "bench" / "settings.json"
KEY = f"{CORES} cores"
Tolerances = dict[str, float]  # of each peer that is worth timing, by its label


def in_use() -> bool:
    return bool(DATA_DIR) and not options.quick


def recorded(problem: str, libraries: set[str]) -> Tolerances | None:
    """None if the problem, or one of these libraries, has not been searched."""
    entry = load(PATH).get(KEY, {}).get(problem) if in_use() else None
    return (
        entry["tolerances"] if entry and libraries <= set(entry["searched"].split(", ")) else None
    )


def record(problem: str, libraries: set[str], tolerances: Tolerances) -> None:
    if in_use():
        everything: dict[str, Any] = load(PATH)
        entry = {"searched": ", ".join(sorted(libraries)), "tolerances": tolerances}
        everything.setdefault(KEY, {})[problem] = entry
        save(PATH, everything)
