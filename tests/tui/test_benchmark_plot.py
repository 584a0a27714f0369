import pytest

from workbench.tui.render.styled_text import measure_width
from workbench.tui.tabs.compare.benchmark.plot import PlotPoint, render_plot


def render_lines(costs, width=76, height=12, rate=0.5):
    points = [PlotPoint(index, "model", rate, (rate / 2, 0.75), cost) for index, cost in enumerate(costs)]
    rows = render_plot(points, width, height)
    assert len(rows) <= height
    assert {measure_width(row.spans) for row in rows} == {width}
    return [row.text for row in rows]


@pytest.mark.parametrize("cost", [None, 0, 0.00001, 0.3, 250])
@pytest.mark.parametrize(("width", "height"), [(76, 8), (76, 20)])
def test_equal_points_stay_distinguishable_without_colour(cost, width, height):
    [middle_row] = [line for line in render_lines([cost] * 6, width, height) if line.startswith(" 50%")]
    assert sorted(filter(str.isdigit, middle_row[6:])) == list("123456")


def test_points_align_with_their_ticks_and_intervals():
    lines = render_lines([0, 0.5, 1, None])
    top_row, middle_row, bottom_row, axis, labels = lines[3], lines[5], lines[7], lines[-2], lines[-1]
    for number, label in [("1", "free"), ("2", "$0.50"), ("3", "$1.00"), ("4", "unpriced")]:
        column = middle_row.index(number, 6)
        assert (top_row[column], bottom_row[column], axis[column]) == ("┬", "┴", "┬")
        assert labels.index(label) + len(label) // 2 == column
