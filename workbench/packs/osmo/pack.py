"""The OSMO pack's entry point, which maps model-facing tool names to their functions."""

from collections.abc import Callable

from workbench.config.loader import Settings
from workbench.core.actions import Action
from workbench.core.tool import Tool
from workbench.packs.file_access import GuardedFileAccess
from workbench.packs.osmo.cluster_tools import ClusterTools
from workbench.packs.osmo.cookbook import read_cookbook
from workbench.packs.osmo.runner import OsmoRunner
from workbench.packs.osmo.transfer_tools import TransferTools
from workbench.packs.osmo.workflow_tools import WorkflowTools


def create_pack_tools(files: GuardedFileAccess, settings: Settings, record_usage: object) -> list[Tool]:
    osmo = OsmoRunner(files.workspace.root, settings.key_variables)
    cluster, workflows, transfers = ClusterTools(osmo), WorkflowTools(osmo, files), TransferTools(osmo, files)
    functions_by_tool_name: dict[str, Callable[..., Action]] = {
        "osmo_doctor": cluster.check_setup,
        "osmo_pools": cluster.list_pools,
        "osmo_resources": cluster.list_resources,
        "osmo_cookbook": read_cookbook,
        "osmo_render": workflows.render_workflow,
        "osmo_validate": workflows.validate_workflow,
        "osmo_submit": workflows.submit_workflow,
        "osmo_workflows": cluster.list_workflows,
        "osmo_status": cluster.get_status,
        "osmo_tasks": cluster.list_tasks,
        "osmo_events": cluster.get_events,
        "osmo_logs": cluster.get_logs,
        "osmo_cancel": cluster.cancel_workflow,
        "osmo_restart": cluster.restart_workflow,
        "osmo_exec": cluster.execute_command,
        "osmo_apps": cluster.list_apps,
        "osmo_app_save": workflows.save_app,
        "osmo_app_delete": cluster.delete_app,
        "osmo_data_list": cluster.list_objects,
        "osmo_upload": transfers.upload_data,
        "osmo_download": transfers.download_data,
    }
    return [Tool.from_callable(function, name) for name, function in functions_by_tool_name.items()]
