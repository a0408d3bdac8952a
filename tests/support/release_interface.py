"""What today's code offers, as JSON. A recorder stores it, and the tests compare it with each release's."""

import inspect
import json
import typing
from enum import Enum
from pathlib import Path

import typer
from temporalio import activity, workflow
from typer.testing import CliRunner

import drillyard
from drillyard.cli.app import build
from drillyard.records.requests import RunRequest
from drillyard.records.schedules import PREFIX
from drillyard.records.wire import Ticket
from drillyard.settings import Settings
from drillyard.stack.servers import SEARCH_ATTRIBUTES
from drillyard.workflows import DrillyardPlugin, run_drill


def cli(*args, exits=0):
    """The output of a command, run in this process: starting one for each would take minutes."""
    done = CliRunner().invoke(build(), [str(arg) for arg in args], catch_exceptions=False)
    assert done.exit_code == exits, done.output
    return done.stdout


def cli_json(*args, exits=0):
    return json.loads(cli(*args, "--json", exits=exits))


def load(kind, source, release):
    """`source` is a built-in name, or a path in the release's folder."""
    source = release / source if source.startswith("files/") else source
    return drillyard.load_target(source) if kind == "target" else drillyard.load(source)


def request_for(subject):
    return RunRequest(suite=subject) if isinstance(subject, drillyard.Suite) else RunRequest(drill=subject)


def digests(subject):
    if isinstance(subject, drillyard.Target):
        return {"target": subject.digest}
    request = request_for(subject)
    return {
        "drills": [f"{drill.digest} on {drill.target_reference}" for drill in request.drills],
        # `run --id` attaches to a run only if this is the same.
        "request": request.heading("run").request_digest,
    }


def serialised(subject):
    """As it is sent to Temporal and the injector, and stored in the registry."""
    if isinstance(subject, drillyard.Target):
        return {"target": subject.model_dump(mode="json")}
    request = request_for(subject)
    tickets = [Ticket(run_id="run", drill=drill, seed=1, job_prefix="job") for drill in request.drills]
    return {
        "request": request.model_dump(mode="json"),
        "tickets": [ticket.model_dump(mode="json") for ticket in tickets],
        "targets": [drill.target.model_dump(mode="json") for drill in getattr(subject, "drills", [subject])],
    }


def schemas():
    printed = {f"schema {kind}": json.loads(cli("schema", kind)) for kind in ("drill", "target", "suite")}
    # The printed schemas leave out defaults, and the models' own have them.
    models = ("Drill", "Result", "Authorization")
    return printed | {name: getattr(drillyard, name).model_json_schema() for name in models}


def commands(command=None, name="drillyard"):
    command = command or typer.main.get_command(build())
    found = {"arguments": [], "options": {}}
    for parameter in command.params:
        facts = _parameter(parameter)
        if parameter.opts[0].startswith("-"):
            found["options"] |= dict.fromkeys([*parameter.opts, *parameter.secondary_opts], facts)
        else:
            found["arguments"].append(facts)
    found["options"] |= {flag: {} for flag in command.context_settings.get("help_option_names", [])}
    everything = {name: found}
    for word, inner in getattr(command, "commands", {}).items():
        everything |= commands(inner, f"{name} {word}")
    return everything


def _parameter(parameter):
    # Older versions of Typer keep ranges and choices on a Click type.
    click_type = getattr(parameter, "type", None)
    if click_type:
        choices = getattr(click_type, "choices", ())
    else:
        annotation = parameter.type_descriptor.annotation
        is_literal = typing.get_origin(annotation) is typing.Literal
        choices = annotation.__args__ if is_literal else annotation if isinstance(annotation, type(Enum)) else ()
    default = parameter.default
    return {
        "required": parameter.required,
        "default": str(default) if isinstance(default, Enum | Path) else default,
        "flag": getattr(parameter, "is_flag", False),
        "repeatable": parameter.multiple,
        "variable": parameter.envvar,
        "range": [getattr(click_type or parameter, end, None) for end in ("min", "max")],
        "choices": {str(choice): True for choice in choices},
    }


def settings():
    prefix = Settings.model_config["env_prefix"]
    return {
        f"{prefix}{name}".upper(): "computed" if field.default_factory else field.default
        for name, field in Settings.model_fields.items()
    }


def signatures():
    found = {}
    for function in (drillyard.run, drillyard.load, drillyard.load_target, run_drill, DrillyardPlugin):
        parameters = {
            name: {
                "kind": each.kind.name,
                "position": None if each.kind is each.KEYWORD_ONLY else position,
                "required": each.default is each.empty,
                "default": None if each.default is each.empty else repr(each.default),
            }
            for position, (name, each) in enumerate(inspect.signature(function).parameters.items())
        }
        found[function.__name__] = {"async": inspect.iscoroutinefunction(function), "parameters": parameters}
    return found


def registered():
    """The definitions of the workflows and of the activities that a worker gets, by name."""
    plugin = DrillyardPlugin()
    workflows = map(workflow._Definition.must_from_class, plugin.workflows)
    activities = map(activity._Definition.must_from_callable, plugin.activities)
    return {each.name: each for each in workflows}, {each.name: each for each in activities}


def temporal_names():
    workflows, activities = registered()
    handlers = ("queries", "signals", "updates")
    return {
        "workflows": {
            name: {kind: dict.fromkeys(getattr(each, kind), True) for kind in handlers}
            for name, each in workflows.items()
        },
        "activities": dict.fromkeys(activities, True),
        "search attributes": dict.fromkeys(SEARCH_ATTRIBUTES, True),
        "schedule prefix": PREFIX,
    }
