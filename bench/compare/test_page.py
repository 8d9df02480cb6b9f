"""The page says truly where its figures come from, whichever groups are measured anew."""

import unittest

from . import page

OLD = page.stamp_of({"aaa"}, {"2026-01-01"}, "2 cores of X")
NEW = page.stamp_of({"bbb"}, {"2026-01-01"}, "8 cores of Y")
EMPTY = "# Title\n\n<!-- begin provenance -->\n<!-- end provenance -->\n\n## Running it\n"
NAMES = "ridge", "kernel-ridge", "svm"
FULL = page.update(EMPTY, {name: (f"old {name}", OLD) for name in NAMES})


class PageTest(unittest.TestCase):
    def test_new_groups_get_sections_and_one_statement(self) -> None:
        self.assertRegex(FULL, r"(?s)## Ridge.*old ridge.*## Kernel ridge.*old svm.*## Running it")
        self.assertIn("measured at commit aaa, on 2026-01-01, on 2 cores of X.\n", FULL)

    def test_one_group_replaces_only_its_section_and_is_named(self) -> None:
        text = page.update(FULL, {"ridge": ("new \\1", NEW)})
        self.assertNotIn("old ridge", text)
        for kept in "new \\1", "old kernel-ridge", "old svm":
            self.assertIn(kept, text)
        self.assertIn("of X, except:\n\n- *Ridge*: at commit bbb, on 8 cores of Y.\n", text)

    def test_all_groups_leave_nothing_of_the_old_commit(self) -> None:
        text = page.update(FULL, {"ridge": ("new", NEW)})
        text = page.update(text, dict.fromkeys(NAMES[1:], ("new", NEW)))
        self.assertNotRegex(text, "aaa|except")
