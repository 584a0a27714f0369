import json
import random
from html.parser import HTMLParser
from itertools import product

import pytest
from markdown_it import MarkdownIt

from workbench.compare.reports.export import export_suite_report
from workbench.compare.reports.inference import compute_sign_flip_p_value, compute_wilson_interval
from workbench.compare.reports.report import build_suite_report
from workbench.core.redaction import register_credential
from workbench.storage.comparisons import SuiteRunRecord


def make_run(spec, task, passed, repeat=1, cost_usd=0.5, **fields):
    return SuiteRunRecord(str(task), spec, repeat, passed, "", "", [], cost_usd, 1.0, **fields)


def make_runs(spec, results, **fields):
    """Return a run of `spec` for each character of `results`, in which "1" is a pass."""
    return [make_run(spec, task, result == "1", **fields) for task, result in enumerate(results)]


def simulate_winner_rate(pass_rates, task_count, repeat_count, scored_rates=None, suite_count=200):
    """Return the fraction of simulated suites that have a winner. A task's difficulty affects all candidates."""
    generator, winner_count = random.Random(0), 0
    for _ in range(suite_count):
        offsets = [generator.uniform(-0.3, 0.3) for _ in range(task_count)]
        runs = [
            make_run(f"m{index}", task, generator.random() < pass_rate + offset, repeat)
            for index, pass_rate in enumerate(pass_rates)
            for task, offset in enumerate(offsets)
            for repeat in range(repeat_count)
            if not scored_rates or generator.random() < scored_rates[index]
        ]
        winner_count += build_suite_report(runs, is_complete=True).verdict.winner is not None
    return winner_count / suite_count


@pytest.mark.parametrize(
    ("pass_rates", "task_count", "repeat_count", "scored_rates"),
    [
        ([0.5] * 2, 40, 1, None),
        ([0.5] * 2, 12, 5, None),
        ([0.5] * 3, 20, 2, None),
        ([0.5] * 6, 20, 1, None),
        ([0.7, 0.7, 0.1, 0.1], 20, 1, None),
        ([0.9] * 2, 15, 6, [1.0, 0.2]),
    ],
)
def test_equal_candidates_rarely_get_a_winner(pass_rates, task_count, repeat_count, scored_rates):
    assert simulate_winner_rate(pass_rates, task_count, repeat_count, scored_rates) <= 0.05


def test_a_clearly_better_candidate_usually_wins():
    assert simulate_winner_rate([0.7, 0.4], task_count=30, repeat_count=3, suite_count=50) >= 0.9


@pytest.mark.parametrize("differences", [[], [0, 0], [1] * 6, [3, -1, 2, 0, 2, -2, 1], [-2, -1, 5, 1]])
def test_the_p_value_equals_that_of_enumerating_all_signs(differences):
    sums = [sum(signed) for signed in product(*((value, -value) for value in differences))]

    assert compute_sign_flip_p_value(differences) == sum(total >= sum(differences) for total in sums) / len(sums)


def test_the_wilson_interval_matches_known_values():
    assert compute_wilson_interval(81, 263) == pytest.approx((0.2553, 0.3662), abs=1e-4)
    assert compute_wilson_interval(0, 20) == pytest.approx((0, 0.1611), abs=1e-4)


def test_repeats_of_a_few_tasks_are_not_evidence():
    runs = [make_run(spec, task, spec == "a", repeat) for spec, task, repeat in product("ab", range(3), range(50))]

    report = build_suite_report(runs, is_complete=True)

    assert (report.verdict.winner, report.candidates[0].interval) == (None, compute_wilson_interval(3, 3))
    assert "needs at least 6 tasks" in report.to_json()["verdict"]


def test_the_winner_beats_every_competitor_in_a_complete_suite():
    references = make_runs("oracle", "11111111", cost_usd=0.0) + make_runs("noop", "00000000", cost_usd=0.0)
    runs = [*references, *make_runs("weak", "00000000"), *make_runs("strong", "11111110")]

    report = build_suite_report(runs, is_complete=True)

    assert [candidate.spec for candidate in report.candidates] == ["strong", "weak", "oracle", "noop"]
    (pair,) = report.differences
    assert (report.verdict.winner, pair.wins, pair.difference, pair.p_value) == ("strong", 7, 7 / 8, 2 / 2**7)
    assert build_suite_report(runs, is_complete=False).verdict.winner is None
    assert build_suite_report(references, is_complete=True).verdict.winner is None
    verdict = build_suite_report([*runs, *make_runs("cheap", "11111100", cost_usd=0.1)], is_complete=True).verdict
    assert verdict.headline == "No winner: the data do not show that strong is better than cheap."
    assert verdict.details[-1] == "Cost per solved task, lowest first: cheap $0.133, strong $0.571."


def test_unscored_runs_count_in_no_rate_and_unknown_costs_stay_unknown():
    runs = [*make_runs("a", "10"), make_run("a", 2, False, is_scored=False), *make_runs("b", "100", cost_usd=None)]

    report = build_suite_report([*runs, *make_runs("offline", "000", is_scored=False)], is_complete=True)

    summary = [(c.pass_rate, c.unscored, c.total_cost_usd, c.cost_per_pass_usd) for c in report.candidates]
    assert summary == [(0.5, 1, 1.5, 1.0), (1 / 3, 0, None, None), (None, 3, 1.5, None)]
    assert [pair.tasks for pair in report.differences] == [2, 0, 0]
    assert "| b | 1/3 | 33% | 6% to 79% | unpriced | unpriced |" in export_suite_report(report, "markdown")
    assert ">unpriced</text>" in export_suite_report(report, "html")


class PageParser(HTMLParser):
    def __init__(self, page):
        super().__init__()
        self.tags, self.text = set(), ""
        self.feed(page)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)

    def handle_data(self, data):
        self.text += data


def test_names_stay_text_and_credentials_are_masked_in_every_export():
    name = '1. <script>x</script> ![a](b) | ~~c~~ "&amp;'
    register_credential(credential := "report-credential-0123456789")
    runs = [make_run(name, name, True), make_run("b", f"{credential}\x1b[2J\n", False, check_passed_before=True)]
    report = build_suite_report(runs, is_complete=True, title=name)

    exports = {key: export_suite_report(report, key) for key in ("json", "markdown", "html")}

    assert not any(credential in text or "\x1b" in text for text in exports.values())
    assert json.loads(exports["json"])["runs"][0]["task"] == name
    markdown_page = PageParser(MarkdownIt().enable(["table", "strikethrough"]).render(exports["markdown"]))
    assert markdown_page.tags == {"h3", "p", "table", "thead", "tbody", "tr", "th", "td"}
    html_page = PageParser(exports["html"])
    assert html_page.tags & {"svg", "script", "img", "link"} == {"svg"}
    assert f"{name} vs b" in markdown_page.text
    assert f"{name} vs b" in html_page.text
