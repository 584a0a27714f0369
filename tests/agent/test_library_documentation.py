import os
import re
import subprocess
import sys
from pathlib import Path

from tests.support.model_server import Say

PAGE = Path(__file__).parents[2] / "docs" / "library.md"
EXAMPLE_ASSERTIONS = """
for tool, arguments, expected in [(count_lines, {"path": "list.txt"}, "2 "), (convert, {"fahrenheit": 212}, "100")]:
    tool = Agent(client, [tool]).tools[0]
    script = scripted_client([Say(calls=[(tool.name, arguments)]), Say("-")])
    assert expected in Agent(script, [tool]).run("go")[1]["content"]
import sys
assert "textual" not in sys.modules
"""


def test_every_example_runs(server, project):
    server.script(Say(calls=[("stock", {"item": "kettle"})]), Say("Three kettles."))
    server.default = Say("Yes.")
    (project / "my-skills").mkdir()
    examples = re.findall(r"```python\n(.*?)```", PAGE.read_text(encoding="utf-8"), re.DOTALL)
    env = os.environ | {"MODEL_NAME": "mock", "MODEL_URL": server.url, "MODEL_API_TOKEN": "dummy-token"}
    command = [sys.executable, "-c", "\n".join([*examples, EXAMPLE_ASSERTIONS])]
    process = subprocess.run(command, cwd=project, env=env, capture_output=True, text=True, timeout=90)
    assert process.returncode == 0, process.stderr
    assert process.stdout.startswith("Three kettles.\n")
    assert not server.rejections


def test_importing_the_package_loads_nothing():
    code = "import sys, workbench; print(*(m for m in sys.modules if m.startswith(('workbench.', 'pydantic'))))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""
