"""Shell tools for a comparison candidate's copy of the workspace."""

import threading
from collections.abc import Mapping
from pathlib import Path

from msgspec.structs import replace

from workbench.core.actions import CallContext
from workbench.core.cancellation import CancelToken
from workbench.system.process import ProcessSpec
from workbench.tools.shell import ShellTools
from workbench.workspace.copies import unmounted_copy
from workbench.workspace.copies.workspace_copy import WorkspaceCopy


class CopyShell(ShellTools):
    """Runs commands in `copy` once it is created, including commands that name the project's absolute path."""

    def __init__(self, copy: WorkspaceCopy, project_shell: ShellTools) -> None:
        super().__init__(copy, project_shell.hidden_variables, passed_variables=project_shell.passed_variables)
        self.exposes_project_secrets = False  # True only for the user's check, whose output no model receives
        self.skill_directories: list[Path] = []  # the only skills that a hermetic sandbox shows
        self.extra_variables = project_shell.extra_variables
        self.secret_files = project_shell.secret_files
        self.sandbox = self._project_sandbox = project_shell.sandbox
        self._copy = copy
        self._sandbox_lock = threading.Lock()  # subagents run commands in parallel

    def stop_jobs(self) -> None:
        """Stop every background job and wait for it to exit."""
        for job in [self.jobs.get_job(info.id) for info in self.jobs.list_jobs()]:
            job.stop()
            job.finished.wait()

    def prepare_sandbox(self, cancel: CancelToken) -> Mapping[str, str]:
        """Create the copy, make `sandbox` ready to start a program in it, and return a command's variables."""
        self._copy.create_directory(cancel)
        spec = self._build_process_spec("", False, CallContext(cancel, lambda _: None, sandboxed=True))
        self.sandbox.prepare_command(cancel)
        return spec.environment

    def close(self) -> None:
        self.jobs.close()
        if self.sandbox is not self._project_sandbox:
            self.sandbox.close()

    def _build_process_spec(self, command: str, background: bool, context: CallContext) -> ProcessSpec:
        if not self._copy.is_created:
            return super()._build_process_spec(command, background, context)
        self._ensure_copy_sandbox(context.cancel)
        if self.get_sandbox_status().supports_trials:  # the copy is mounted at the project's path
            return super()._build_process_spec(command, background, context)
        spec = super()._build_process_spec(unmounted_copy.relocate_command(self._copy, command), background, context)
        return replace(spec, environment=unmounted_copy.relocate_environment(self._copy, spec.environment))

    def _ensure_copy_sandbox(self, cancel: CancelToken) -> None:
        copy = self._copy
        with self._sandbox_lock:
            if self.sandbox is self._project_sandbox:
                if not self.get_sandbox_status().supports_trials:
                    unmounted_copy.copy_dependencies(copy, cancel)
                sandbox = self.sandbox.create_copy_sandbox(
                    copy, copy.base.manifest.shared_paths, self.exposes_project_secrets
                )
                if view := copy.base.hermetic_view:
                    sandbox.hermetic_view, sandbox.get_readable_directories = view, lambda: self.skill_directories
                self.sandbox = sandbox
