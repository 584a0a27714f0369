from workbench.storage.comparisons import ComparisonRecord, ModelStatistics, load_model_statistics, record_runs


def test_cost_per_pass_includes_failed_runs_and_excludes_unchecked_runs(database, project):
    record_runs(
        database, project, "1", [ComparisonRecord("a", True, True, 0.25, 1), ComparisonRecord("b", False, False, 1, 1)]
    )
    record_runs(database, project, "2", [ComparisonRecord("a", False, False, 0.5, 1)])
    record_runs(database, project, "3", [ComparisonRecord("a", None, True, 9, 1)])

    assert load_model_statistics(database, project) == [
        ModelStatistics("a", 3, 2, 2, 1, 0.75),
        ModelStatistics("b", 1, 0, 1, 0, None),
    ]


def test_an_unknown_cost_is_not_counted_as_zero(database, project):
    record_runs(database, project, "1", [ComparisonRecord("a", True, False, 0.25, 1)])
    record_runs(database, project, "2", [ComparisonRecord("a", True, False, None, 1)])

    assert load_model_statistics(database, project)[0].cost_per_pass_usd is None


def test_a_comparison_counts_once_and_only_in_its_project(database, project):
    record_runs(database, project, "1", [ComparisonRecord("a", False, False, 1, 1)])
    record_runs(database, project, "1", [ComparisonRecord("a", True, True, 2, 1)])

    assert load_model_statistics(database, project) == [ModelStatistics("a", 1, 1, 1, 1, 2.0)]
    assert load_model_statistics(database, project.parent) == []
