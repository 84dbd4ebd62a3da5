"""Reading the manual's examples, and running them as a reader would."""

import os
import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parent.parent
FENCE = re.compile(r"```(\w+)\n(.*?)```", re.DOTALL)


def code_blocks(page):
    """Each fenced block's language and text."""
    return FENCE.findall((ROOT / page).read_text())


def steps(page):
    """Each `sh` block, with the output that the `text` blocks after it show."""
    found = []
    for language, text in code_blocks(page):
        if language == "sh":
            found.append([text, ""])
        elif language == "text":
            found[-1][1] += text
    return found


def shell(code, cwd, env=os.environ):
    """Run `code` with this environment's Python, and return what it printed."""
    path = os.pathsep.join([str(Path(sys.executable).parent), env["PATH"]])
    done = subprocess.run(
        ["bash", "-ec", code], cwd=cwd, env={**env, "PATH": path}, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout
