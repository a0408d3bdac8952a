"""A program as the user typed it, with its options, as the content of a target file."""

import json
import os
import re
import shlex
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from drillyard.errors import Invalid, Refused
from drillyard.spec import addresses, secrets, templates
from drillyard.spec.interception import LIVE_KEY, check_host, is_loopback
from drillyard.spec.messages import nearest
from drillyard.spec.numbers import as_written
from drillyard.spec.validation import OWN_VARIABLES

_SCRIPTS = (".py", ".js", ".mjs", ".cjs", ".ts", ".sh", ".rb", ".php", ".jar")
_SUCCESS = [200, 201, 202, 204]


@dataclass(frozen=True)
class Program:
    command: Sequence[str]
    url: str | None = None
    """If set, the program is a server, and a job is one request to this URL."""
    body: str | None = None
    allow: Sequence[str] = ()
    ca_file: Path | None = None
    effects: Sequence[str] = ()
    reads: Sequence[str] = ()
    rerun: bool = False
    typed: Sequence[str] = field(default=("explore",))
    """The arguments of `drillyard` that came before `--`."""

    @property
    def name(self) -> str:
        word = next((it for it in self.command if it.endswith(_SCRIPTS) and " " not in it), self.command[0])
        return re.sub(r"[^A-Za-z0-9]+", "-", Path(word).stem).strip("-")[:50] or "program"

    def check(self, environment: Mapping[str, str]) -> None:
        if not shutil.which(self.command[0]):
            raise Invalid(f"cannot run {self.command[0]}: it is not a program in this folder or on PATH")
        if any(re.search("[\ud800-\udfff]", word) for word in self.command):
            raise Invalid("the command has an argument that is not valid text, which a target file cannot hold")
        places = {f"the environment variable {name}": value for name, value in environment.items()}
        for place, text in {**places, "the command": " ".join([*self.command, self.body or ""])}.items():
            if LIVE_KEY.search(text):
                raise Refused(
                    f"{place} holds a live payment key, and exploring repeats writes on purpose. "
                    "Use a test key, or unset the variable."
                )
        try:
            list(map(check_host, self.allow))
        except ValueError as error:
            raise Invalid(f"--allow: {error}") from None
        if self.ca_file and not self.ca_file.is_file():
            raise Invalid(f"--ca-file: {self.ca_file} is not a file")
        if self.body is not None and not self.url:
            raise Invalid("--body needs --url, the address to which each job sends it")
        if self.rerun and self.url:
            raise Invalid("--rerun is for a program that runs once a job. A server is always started again.")

    def repeated_with(self, hosts: Sequence[str]) -> str:
        """The command line that also allows these hosts."""
        allowed = [word for host in hosts for word in ("--allow", f"[{host}]" if ":" in host else host)]
        return shlex.join(["drillyard", *self.typed, *allowed, "--", *self.command])

    def target(self, environment: Mapping[str, str]) -> tuple[dict[str, Any], dict[str, str]]:
        """With no links yet. Also gives the variables that stand for the secrets in the command, with their values."""
        rules = {"allow": list(self.allow)} if self.allow else {}
        ca_file = {"ca_file": os.path.relpath(self.ca_file)} if self.ca_file else {}
        words = [_as_written(word, templated=not self.url) for word in self.command]
        content: dict[str, Any] = {"name": self.name, "intercept": (rules | ca_file) or True}
        if self.url:
            ready, job = self._server()
            content |= {"processes": {"server": {"command": words, "ready": ready}}, "job": {"http": job}}
        else:
            content["job"] = {"command": {"run": words, "rerun": 1} if self.rerun else words}
        return _without_secrets(content, environment)

    def _server(self) -> tuple[str, dict[str, Any]]:
        url = self.url if self.url and "://" in self.url else f"http://{self.url}"
        try:
            parts = urlsplit(addresses.check_url(url))
            host, port = parts.hostname or "", parts.port or (443 if parts.scheme == "https" else 80)
        except ValueError as error:
            raise Invalid(f"--url {error}") from None
        if not is_loopback(host):
            raise Invalid(f"--url must be where the program itself listens, as in http://127.0.0.1:{port}/orders")
        job = {"url": url, **({} if self.body is None else {"json": job_body(self.body)}), "ok": _SUCCESS}
        return addresses.join(host, port), job


def job_body(text: str) -> Any:
    try:
        value = json.loads(text, parse_float=as_written)
        json.dumps(value, allow_nan=False)
    except ValueError as error:
        raise Invalid(f"--body is not JSON: {error}") from None
    if unknown := sorted(templates.names(value) - OWN_VARIABLES):
        raise Invalid(
            f"--body: {{{unknown[0]}}} is not a variable that a job has{nearest(unknown[0], sorted(OWN_VARIABLES))}"
        )
    return value


def _as_written(word: str, *, templated: bool) -> str:
    """Only a job's own variables are filled in. A shell's `${NAME}` and an f-string's `{name}` stay text."""
    word = re.sub(rf"^{re.escape(os.getcwd())}/(?=\S+$)", "./", word).replace("${", "$${")
    if not templated:
        return word
    return re.sub(r"(?<!\$)\{([A-Za-z_]\w*)\}", lambda it: it[0] if it[1] in OWN_VARIABLES else f"{{{it[0]}}}", word)


def _without_secrets(content: dict[str, Any], environment: Mapping[str, str]) -> tuple[dict[str, Any], dict[str, str]]:
    """A secret that the shell filled in gets its variable's name back. Any other gets a new variable."""
    text = json.dumps(content)
    for name, value in sorted(environment.items(), key=lambda it: -len(it[1])):
        if secrets.looks_secret(name, value) and name.isidentifier():
            text = text.replace(json.dumps(value)[1:-1], f"${{{name}}}")
    lifted, literals = secrets.lift(json.loads(text))
    text, values = json.dumps(lifted), {}
    for number, (name, value) in enumerate(literals.items(), 1):
        values[variable := f"DRILLYARD_SECRET_{number}"] = value
        text = text.replace(f"${{{name}}}", f"${{{variable}}}")
    return json.loads(text), values
