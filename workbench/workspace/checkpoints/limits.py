"""Limits on the size and retention of undo data."""

from msgspec import Struct

MB = 1_000_000


class CheckpointLimits(Struct, frozen=True):
    """The limits on what undo stores and scans."""

    max_file_bytes: int = 10 * MB  # a larger file is not compared or merged, and the snapshot has no copy of it
    max_preserved_bytes: int = 1000 * MB  # previous content that an observed command copies before it asks
    max_snapshot_bytes: int = 256 * MB  # copies of the files as they are now
    always_copy_bytes: int = 16 * MB  # copied even though git has them, since a command can also delete .git
    trim_threshold_bytes: int = 512 * MB
    max_total_bytes: int = 1000 * MB
    retention_days: int = 30
    max_paths: int = 200_000
    scan_timeout_s: float = 10

    @property
    def retention_summary(self) -> str:
        return (
            f"Turns are kept for {self.retention_days} days, and the oldest go sooner once the store passes "
            f"{self.trim_threshold_bytes // MB:,} MB. A command asks before it overwrites more than "
            f"{self.max_preserved_bytes // MB:,} MB."
        )


class CheckpointUsage(Struct, frozen=True):
    """The storage that undo currently uses."""

    stored_bytes: int
    turn_count: int
    retention_summary: str
