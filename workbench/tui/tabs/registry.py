"""The table of tabs. Each tab is imported and created when it is first opened."""

from typing import NamedTuple


class TabSpec(NamedTuple):
    """A tab's title, class and shortcut key."""

    title: str
    class_path: str = ""  # "module:Class" in this package, called with the `SessionView`; empty for the Work tab
    key: str = ""
    parent: str = ""  # set for a further page of that tab, which the tab bar does not list


TABS = {
    "work": TabSpec("Work", key="f2"),
    "timeline": TabSpec("Timeline"),  # only in a narrow terminal, where it does not fit beside the conversation
    "changes": TabSpec("Changes", "changes.tab:ChangesTab", "f3"),
    "skills": TabSpec("Skills", "skills.tab:SkillsTab", "f4"),
    "dashboard": TabSpec("Dashboard", "dashboard.tab:DashboardTab", "f5"),
    "compare": TabSpec("Compare", "compare.tab:CompareTab", "f6"),
    "benchmark": TabSpec("Benchmark", "compare.benchmark.tab:BenchmarkTab", parent="compare"),
}
