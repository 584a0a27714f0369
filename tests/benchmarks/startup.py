"""Times each command from launch to exit, the library's first answer, and the same work with only its dependencies.

Run it with `python -m tests.benchmarks.startup`.
"""

import os
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.support.model_server import ModelServer, Say

RUN_COUNT = 9
LAZY_IMPORTS = "import gc, workbench.cli.lazy_imports as hook; gc.disable(); hook.enable_lazy_imports()"
FILES = {
    "workflow.yaml": "workflow: {name: a, tasks: [{name: b, image: ubuntu, command: [ls]}]}\n",
    "library_answer.py": "from workbench import Agent, Client, Model; Agent(Client(Model.from_env())).run('hi')",
    "textual_floor.py": f"""{LAZY_IMPORTS}
import os, textual.app, textual.widgets
class Editor(textual.app.App):
    def compose(self): yield textual.widgets.TextArea()
    def on_ready(self): os._exit(0)
Editor().run(headless=True, size=(160, 48))
""",
    "httpx_floor.py": f"""{LAZY_IMPORTS}
import os, workbench.system.http
url = os.environ["MODEL_URL"]
workbench.system.http.create_http_client(url).get(url + "/models")
gc.freeze()
""",
    "pydantic_floor.py": "import pydantic; pydantic.create_model('Model', name=str)(name='a')",
}
COMMAND_LINES = """
python -c pass
python -c 'import workbench'
python -c 'from workbench import Agent'
python library_answer.py
python textual_floor.py
python httpx_floor.py
python pydantic_floor.py
omd-tui --version
omd-tui --help
omd-tui -p hi
omd-tui compare hi --with custom/a --with custom/b
omd-tui undo --yes
omd-tui conversations list
omd-tui config show
omd-tui providers
omd-tui models custom
omd-tui doctor --offline
omd-tui usage
omd-tui skills list
omd-tui mcp list
omd-tui osmo validate workflow.yaml
omd-tui acp
omd-tui completion bash
omd-tui trust --revoke
"""


def measure_ms(line, directory, variables):
    program, *words = shlex.split(line)
    command = [Path(sys.executable).with_name(program), *words]
    start = time.perf_counter()
    process = subprocess.run(command, cwd=directory, env=variables, input="", capture_output=True, text=True)
    assert process.returncode == 0 or "no changes to files" in process.stderr, (
        f"{line}: {process.stdout}{process.stderr}"
    )
    return (time.perf_counter() - start) * 1000


def main():
    with tempfile.TemporaryDirectory() as home, ModelServer() as server:
        server.default = Say("Hello.")
        (directory := Path(home, "project")).mkdir()
        for name, text in FILES.items():
            (directory / name).write_text(text)
        variables = {"HOME": home, "PATH": os.defpath, "MODEL_URL": server.url, "MODEL_NAME": "mock"}
        variables["PYTHON_KEYRING_BACKEND"] = "keyring.backends.fail.Keyring"
        print(f"| Command | Fastest of {RUN_COUNT}, ms | Median, ms |\n|---|--:|--:|")
        for line in COMMAND_LINES.strip().splitlines():
            times = [measure_ms(line, directory, variables) for _ in range(RUN_COUNT)]
            print(f"| `{line}` | {min(times):.0f} | {statistics.median(times):.0f} |", flush=True)


if __name__ == "__main__":
    main()
