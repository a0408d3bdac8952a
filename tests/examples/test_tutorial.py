"""The manual's own commands and files, taken from its pages."""

import collections
import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from drillyard.loading.files import load, load_target
from drillyard.stack.ports import accepts
from support.servers import free_port
from support.waiting import until

ROOT = Path(__file__).parents[2]


def blocks(text, language):
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


@pytest.mark.parametrize("pages", [("targets", "drills"), ("sources",), ("containers",)])
def test_the_files_in_the_reference_load(tmp_path, pages):
    texts = [text for page in pages for text in blocks((ROOT / f"docs/{page}.md").read_text(), "yaml")]
    for text in texts:
        name = re.match(r"name: (\S+)", text)[1]
        file = tmp_path / f"{name}.yaml"
        # A page's drills are of its first target.
        file = file.with_name("another.yaml") if file.exists() else file
        file.write_text(text)
        assert (load_target(file) if name == "shop" else load(file)).name == name
    assert len(texts) > 1


@pytest.fixture
def page(tmp_path):
    """The tutorial on free ports, with its services running and its files saved."""
    ports = {port: str(free_port()) for port in ("8000", "8001", "9000", "9001")}

    def moved(file):
        return re.sub(r"\b[89]00[01]\b", lambda found: ports[found[0]], (ROOT / file).read_text())

    text = moved("docs/tutorial.md")
    (tmp_path / "shop.py").write_text(moved("examples/tutorial/shop.py"))
    for name, content in re.findall(r"Save this as `(\S+)`:\s+```yaml\n(.*?)```", text, re.DOTALL):
        (tmp_path / name).write_text(content)
    commands = [line.split() for line in re.findall(r"^python (shop.*) &$", text, re.MULTILINE)]
    services = [subprocess.Popen([sys.executable, *command], cwd=tmp_path) for command in commands]
    try:
        until(lambda: all(accepts(int(command[-1])) for command in commands), "the bank and the shop")
        yield text
    finally:
        for service in services:
            service.kill()
            service.wait()


def follow(commands, yard, folder):
    for line in commands.splitlines():
        program, *args = shlex.split(line, comments=True)
        assert program == "drillyard"
        # `compare` also weighs the two runs' latencies, which the machine's other work can really change.
        exits = (0, 1) if args[0] == "compare" else int(line.endswith("# exits 1"))
        done = yard.run(*args, exits=exits, cwd=folder)
    return done.stdout


def test_what_init_writes_passes_as_it_is(page, yard, tmp_path):
    assert "pass" in follow(blocks(page, "sh")[0], yard, tmp_path).lower()
    assert (tmp_path / "ledger.jsonl").read_text()


def test_the_tutorial_leads_to_a_finding_and_its_fix(page, yard, tmp_path):
    compared = follow("".join(blocks(page, "sh")[1:]), yard, tmp_path)

    assert re.search(r"Fixed since the first run:\s+- .* more than once", compared)
    charges = collections.Counter(
        json.loads(row)["order"] for row in (tmp_path / "ledger.jsonl").read_text().splitlines()
    )
    duplicates = yard.json("show", yard.json("compare", exits=(0, 1))["before"])["effects"]["duplicates"]
    assert duplicates
    assert all(charges[job] > 1 for job in duplicates)
    assert duplicates[0] in (tmp_path / "blind-retry.html").read_text()
