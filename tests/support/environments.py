"""Pythons with other people's SDKs and frameworks, whose packages must stay out of Drillyard's own environment."""

import hashlib
import subprocess
import sys
from pathlib import Path

from drillyard.stack.cache import cache_folder
from drillyard.system.locks import locked

EXAMPLES = Path(__file__).parents[2] / "examples" / "agents"
PACKAGES = {
    "sdks": ["openai==3.76.1", "anthropic==2.25.0", "google-genai==3.12.0", "ollama==0.6.5", "mcp==2.4.1"],
    "mcp-1": ["mcp==1.30.0"],
    "queues": (EXAMPLES.with_name("queues") / "requirements.txt").read_text().split(),
    **{path.stem: path.read_text().split() for path in (EXAMPLES / "requirements").glob("*.txt")},
}


def python_with(name):
    digest = hashlib.sha256(" ".join([sys.executable, *PACKAGES[name]]).encode()).hexdigest()[:12]
    folder = cache_folder() / f"python-{name}-{digest}"
    folder.parent.mkdir(parents=True, exist_ok=True)
    with locked(folder.with_suffix(".lock")):
        if not (folder / "complete").exists():
            subprocess.run(["uv", "venv", "--quiet", "--clear", "--python", sys.executable, folder], check=True)
            subprocess.run(
                ["uv", "pip", "install", "--quiet", "--no-config", "--python", folder, *PACKAGES[name]], check=True
            )
            (folder / "complete").touch()
    return str(folder / "bin" / "python")
