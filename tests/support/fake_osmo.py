"""A fake `osmo` command, which accepts the same arguments as the real one and rejects all others.

Each call that it accepts is appended to $FAKE_OSMO_LOG. $FAKE_OSMO_STATE is `logged-out` or `no-pool`.
"""

import argparse
import json
import os
import sys
import time
from pathlib import Path

lazy import yaml

STATE = os.environ.get("FAKE_OSMO_STATE")
MANY, FLAG, NUMBER = {"nargs": "+"}, {"action": "store_true"}, {"type": int}
JSON = {"--format-type": {"choices": ["json", "text"], "default": "text"}}
STATUS = {"nargs": "+", "choices": ["PENDING", "WAITING", "RUNNING", "COMPLETED", "FAILED", "FAILED_CANCELED"]}
TASK_STATUSES = [
    *("WAITING", "PROCESSING", "SCHEDULING", "INITIALIZING", "RUNNING", "COMPLETED", "FAILED", "FAILED_CANCELED"),
    *("FAILED_EVICTED", "FAILED_PREEMPTED", "FAILED_UPSTREAM", "FAILED_IMAGE_PULL", "FAILED_START_ERROR"),
    *("FAILED_SERVER_ERROR", "FAILED_BACKEND_ERROR", "FAILED_START_TIMEOUT", "FAILED_EXEC_TIMEOUT"),
    "FAILED_QUEUE_TIMEOUT",
]
MODE = {"choices": ["free", "used"]}
GRAMMAR = {
    "version": JSON,
    "profile list": JSON,
    "pool list": {"--pool": MANY, "--mode": MODE, **JSON},
    "resource list": {"--pool": MANY, "--platform": MANY, "--all": FLAG, "--mode": MODE, **JSON},
    "workflow submit": {
        "file": {},
        "--pool": {},
        "--set": MANY,
        "--priority": {"choices": ["LOW", "NORMAL", "HIGH"]},
        "--dry-run": FLAG,
        **JSON,
    },
    "workflow list": {"--count": NUMBER, "--offset": NUMBER, "--status": STATUS, "--name": {}, "--pool": MANY, **JSON},
    "workflow query": {"id": {}, "--verbose": FLAG, **JSON},
    "workflow logs": {"id": {}, "--task": {}, "--error": FLAG, "-n": NUMBER},
    "workflow events": {"id": {}, "--task": {}},
    "workflow cancel": {"id": MANY, "--message": {}, "--force": FLAG, **JSON},
    "workflow restart": {"id": {}, "--pool": {}, **JSON},
    "workflow exec": {"id": {}, "task": {"nargs": "?"}, "--group": {}, "--entry": {}},
    "task list": {"--workflow-id": {}, "--status": {"nargs": "+", "choices": TASK_STATUSES}, "--count": NUMBER, **JSON},
    "app list": {"--name": {}, "--count": NUMBER, **JSON},
    "app spec": {"name": {}},
    "app create": {"name": {}, "--description": {"required": True}, "--file": {"required": True}},
    "app update": {"name": {}, "--file": {"required": True}},
    "app delete": {"name": {}, "--all": FLAG, "--force": {**FLAG, "required": True}},
    "data upload": {"remote": {}, "local": MANY, "--regex": {}},
    "data download": {"remote": {}, "local": {}, "--regex": {}, "--resume": FLAG},
    "data list": {"remote": {}, "--prefix": {}, "--recursive": FLAG, "--no-pager": FLAG},
}


def parse_arguments(argv):
    command = next((name for name in GRAMMAR if argv[: len(name.split())] == name.split()), None)
    parser = argparse.ArgumentParser(prog=f"osmo {command}", allow_abbrev=False)
    if not command:
        parser.error("invalid choice")
    for name, options in GRAMMAR[command].items():
        parser.add_argument(name, **options)
    return command, vars(parser.parse_args(argv[len(command.split()) :]))


def load_submitted_workflow(path):
    """Return the workflow in `path` as the real client submits it, with each `localpath` replaced by its contents."""
    document = yaml.safe_load(path.read_text())
    workflow = document["workflow"]
    for container in [workflow, *workflow.get("groups", [])]:
        for file in (file for task in container.get("tasks", []) for file in task.get("files", [])):
            if "localpath" in file:
                file["contents"] = (path.parent / file.pop("localpath")).read_text()
    return workflow


def run_command(command, arguments):
    """Simulate `command` with the parsed `arguments` and return its output. Raise ValueError if it fails."""
    if command == "version":
        return {"client": {"major": "6", "minor": "4", "revision": "0"}}
    if STATE == "logged-out":
        raise ValueError('Must login first with "osmo login" command')
    if "remote" in arguments and "://" not in arguments["remote"]:
        raise ValueError("Bad storage path")
    match command:
        case "profile list":
            return {
                "profile": {"username": "me", "pool": None if STATE == "no-pool" else "shared"},
                "pools": ["shared"],
            }
        case "pool list":
            return {"node_sets": [{"pools": [{"name": "shared", "resource_usage": {"quota_free": "16"}}]}]}
        case "workflow submit":
            arguments["sent"] = load_submitted_workflow(Path(arguments["file"]))
            return "workflow: …" if arguments["dry_run"] else {"name": f"{arguments['sent']['name']}-1"}
        case "workflow logs":
            if arguments["error"] and not arguments["task"]:
                raise ValueError("Specify task for retry ID or error logs.")
            print(f"Workflow {arguments['id']} has logs:\nepoch 1 loss 0.42\n{os.environ.get('FAKE_OSMO_SAYS', '')}")
            time.sleep(600 * arguments["id"].startswith("running"))
        case "workflow exec":
            if bool(arguments["task"]) == bool(arguments["group"]):
                raise ValueError("one of the arguments task --group is required")
            os.get_terminal_size(0)
        case "app create" | "app update":
            arguments["sent"] = Path(arguments["file"]).read_text()
        case "data upload" if not all(map(os.path.exists, arguments["local"])):
            raise ValueError("No such path")
        case "data download":
            Path(arguments["local"], ".git").mkdir()
            for name in ("model.pt", ".git/config"):
                Path(arguments["local"], name).write_text("from storage")
    return {"ok": True} if arguments.get("format_type") == "json" else "ok"


def main():
    command, arguments = parse_arguments(sys.argv[1:])
    print("WARNING: New client 6.5.0 available.", file=sys.stderr, flush=True)
    try:
        result = run_command(command, arguments)
    except ValueError as error:
        print(f"Error message: {error}")
        sys.exit(2)
    with Path(os.environ["FAKE_OSMO_LOG"]).open("a") as log:
        print(json.dumps([command, {name: value for name, value in arguments.items() if value}]), file=log)
    print(result if isinstance(result, str) else json.dumps(result, indent=2))


if __name__ == "__main__":
    main()
