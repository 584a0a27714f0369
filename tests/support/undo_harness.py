"""A harness that records edits and commands in a real undo journal."""

import subprocess
from contextlib import closing
from functools import partial
from itertools import count

import pytest

from workbench.core.actions import CallContext, EditAction
from workbench.core.cancellation import CancelToken
from workbench.tools.shell import ShellTools
from workbench.workspace.checkpoints.journal import ChangeJournal
from workbench.workspace.checkpoints.limits import CheckpointLimits
from workbench.workspace.edit.staging import StagingArea
from workbench.workspace.recording.probe import find_recording_obstacle
from workbench.workspace.workspace import Workspace

TEXT = "".join(f"<{number}>\n" for number in range(30))


class UndoHarness:
    """Makes and records changes as an agent would. Each is a separate turn unless `turn` is given."""

    def __init__(self, root, conversation="c", **limits):
        self.root, self.conversation, self.store = root, conversation, root.with_name("journal")
        self.workspace = Workspace(root)
        self.journal = ChangeJournal(
            self.workspace, self.store, lambda path: path.name == ".env", limits=CheckpointLimits(**limits)
        )
        self.shell = ShellTools(self.workspace)
        self.turn_numbers = count(1)
        self.loss_questions, self.approves_loss = [], False

    def create_recorder(self, turn=None):
        turn = turn or str(next(self.turn_numbers))
        return self.journal.create_turn_recorder(self.conversation, turn, f"prompt {turn}")

    def edit_file(self, path, *operations, turn=None, recorder=None):
        stage, recorder = StagingArea(), recorder or self.create_recorder(turn)
        for operation in operations:
            stage.stage_edit(EditAction(Workspace(self.root).resolve_location(path), operation, {}))
        for change in stage.list_pending_changes():
            recorder.record_edit(change)
            stage.commit_change(change)
        return recorder

    def call_shell(self, command, recorder=None, background=False, **context):
        """Return the result of the shell tool for `command`. Skip the test if its writes cannot be observed."""
        require_observation()
        start_recording = partial((recorder or self.create_recorder()).start_recording, confirm_loss=self._confirm_loss)
        action = self.shell.run_command(command, background=background)
        return action.run(CallContext(CancelToken(), len, start_recording=start_recording, **context))

    def run_command(self, command, turn=None):
        """Run `command`, whose writes are observed, and return its diffs."""
        result = self.call_shell(command, self.create_recorder(turn))
        assert not result.is_error, result.text
        return result.diffs

    def run_unobserved_command(self, command, turn=None):
        """Run `command` between two snapshots, and return its diffs."""
        with self.create_recorder(turn).record_unobserved_changes() as recording:
            run_shell(self.root, command)
        return recording.writes.diffs

    def undo_turn(self, **options):
        return self.journal.plan_undo().apply(**options)

    def close(self):
        with closing(self.journal):
            self.shell.close()

    def _confirm_loss(self, reason, cancel):
        self.loss_questions.append(reason)
        return self.approves_loss


def require_observation():
    if obstacle := find_recording_obstacle():
        pytest.skip(obstacle)


def require_no_reflinks(directory):
    """Skip the test if `directory` has reflinks, with which any amount of content can be kept."""
    (source := directory / "reflink-source").write_text("content")
    if subprocess.run(["cp", "--reflink=always", source, directory / "reflink"], check=False).returncode == 0:
        pytest.skip("the file system has reflinks")


def apply_with_uncertain_changes(plan):
    return plan.apply({conflict.path for conflict in plan.preview.conflicts if conflict.is_uncertain})


def get_reasons(items):
    return {item.path: item.reason for item in items}


def run_shell(directory, command):
    return subprocess.run(command, shell=True, cwd=directory, check=True, capture_output=True).stdout


def read_tree(directory):
    def read_content(path):
        return path.readlink() if path.is_symlink() else path.is_file() and path.read_bytes()

    return {
        str(path.relative_to(directory)): (path.lstat().st_mode, read_content(path)) for path in directory.rglob("*")
    }
