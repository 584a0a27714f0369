"""The diffs that the user can review, and the review of one by the model."""
