"""Writes the files that a newcomer starts from."""

import io
import json
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from string import Template
from urllib.parse import quote, urlsplit

from ruamel.yaml import YAML

from drillyard.client import compose
from drillyard.client.programs import job_body
from drillyard.errors import Invalid
from drillyard.loading import builtin
from drillyard.loading.document import Document
from drillyard.loading.schema import schema
from drillyard.spec import addresses
from drillyard.spec.messages import nearest
from drillyard.spec.validation import OWN_VARIABLES

_FILES = Path(__file__).with_name("starter_files")


class _FileTemplate(Template):
    # The files are full of `$` and `{}`, with meanings of their own.
    delimiter = "@"


def schema_text(kind: str) -> str:
    return json.dumps(schema(kind), indent=2) + "\n"


def init(url: str, folder: Path, body: str | None, *, force: bool) -> tuple[Path, Path]:
    """Returns the target file and the drill file that it wrote."""
    try:
        parts = urlsplit(url if "://" in url else f"http://{url}")
        addresses.check_url(parts.geturl())
        host = parts.netloc.encode("idna").decode()
        address = host if parts.port else f"{host}:{443 if parts.scheme == 'https' else 80}"
        if "@" in host:
            raise Invalid(
                "give init a URL with no user or password in it. "
                "Afterwards, add an Authorization header to target.yaml."
            )
        addresses.split(address)
    except ValueError:
        raise Invalid("init needs an http or https URL, as in http://127.0.0.1:8000/orders") from None
    # Braces in the URL are its own text, except where they name a job's variable.
    path = quote(parts.path or "/", "/%:@!$&'()*+,;=") + (
        "?" + quote(parts.query, "/%:@!$&'()*+,;=?") if parts.query else ""
    )
    path = re.sub(rf"%7B({'|'.join(OWN_VARIABLES)})%7D", r"{\1}", path)
    local = parts.hostname == "localhost" or re.fullmatch(r"[\d.]+|.*:.*", parts.hostname or "")
    name = (
        "service" if local else re.sub(r"[^a-z0-9]+", "-", host.partition(":")[0].lower()).strip("-")[:50] or "service"
    )
    target = _fill(
        "target",
        name=json.dumps(name),
        upstream=json.dumps(f"https://{address}" if parts.scheme == "https" else address),
        url=json.dumps(f"http://127.0.0.1:${{DRILLYARD_PORT_SERVICE}}{path}"),
        host=json.dumps(host),
        body=_body(body),
    )
    drill = _fill("drill", name=f"slow-{name}")
    _write({folder / "target.yaml": target, folder / "drill.yaml": drill}, force=force)
    _write({folder / ".schemas" / f"{kind}.json": schema_text(kind) for kind in ("drill", "target")}, force=True)
    return folder / "target.yaml", folder / "drill.yaml"


def init_from_compose(file: Path, folder: Path, url: str | None, body: str | None, *, force: bool) -> tuple[Path, Path]:
    _write({folder / name: text for name, text in compose.files_for(file, url, body).items()}, force=force)
    return folder / "target.yaml", folder / "drill.yaml"


def _body(text: str | None) -> str:
    if text is None:
        return '#json: {ref: "{job_id}"}                         # adding a body makes the request a POST'
    return f"json: {json.dumps(job_body(text))}"


def _fill(kind: str, **values: str) -> str:
    return _FileTemplate((_FILES / f"{kind}.yaml.in").read_text("utf-8")).substitute(values)


def _write(files: Mapping[Path, str], *, force: bool) -> None:
    if not force and (taken := [str(path) for path in files if os.path.lexists(path)]):
        raise Invalid(f"{taken[0]} exists. Write to another folder, or give --force to replace it.")
    for path, text in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, "utf-8")


@dataclass(frozen=True)
class Example:
    name: str
    kind: str
    about: str


def list_examples() -> list[Example]:
    examples = []
    for name, path in builtin.drills().items():
        content = Document.read(path).value
        kind = "suite" if "drills" in content else "drill"
        about = f"{len(content['drills'])} drills" if kind == "suite" else content.get("hypothesis", "")
        examples.append(Example(name, kind, " ".join(about.split())))
    return examples + [Example(name, "target", "The reference mesh.") for name in builtin.TARGETS]


def copy_example(name: str, out: Path, *, force: bool) -> list[Path]:
    """Returns the files that it wrote. A suite brings its drills with it."""
    drills = builtin.drills()
    if name not in drills and name not in builtin.TARGETS:
        raise Invalid(f"{name} is not a built-in drill or target{nearest(name, [*drills, *builtin.TARGETS])}")
    file = out if out.suffix in (".yaml", ".yml") else out / f"{Path(name).name}.yaml"
    if name in drills:
        source = drills[name]
        members = [each for each in Document.read(source).value.get("drills", []) if each not in drills]
        files = {file: source.read_text("utf-8")}
        files |= {file.parent / member: (source.parent / member).read_text("utf-8") for member in members}
    else:
        text, yaml = io.StringIO(), YAML()
        yaml.width = 120
        yaml.dump(builtin.target(name, {}), text)
        files = {file: text.getvalue()}
    _write(files, force=force)
    return list(files)
