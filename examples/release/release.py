"""Runs the team's worker for as long as one release takes. Exits 0 if the version was promoted."""

import argparse
import asyncio
import sys
from pathlib import Path

from temporalio.client import Client, WorkflowFailureError
from temporalio.contrib.pydantic import pydantic_data_converter
from temporalio.envconfig import ClientConfig
from temporalio.worker import Worker

import drillyard
from activities import Environments
from drillyard.workflows import DrillyardPlugin
from workflows import Release, ReleaseWorkflow


async def main(options: argparse.Namespace) -> int:
    drill = drillyard.load(options.drill, target=options.target)
    config = ClientConfig.load_client_connect_config()
    if "target_host" not in config:
        sys.exit('Set TEMPORAL_ADDRESS. For the local stack: eval "$(drillyard env)"')
    client = await Client.connect(**config, data_converter=pydantic_data_converter)

    environments = Environments(options.environments)
    drills = drill.drills if isinstance(drill, drillyard.Suite) else [drill]
    worker = Worker(
        client,
        task_queue=options.task_queue,
        workflows=[ReleaseWorkflow],
        activities=[environments.deployed_version, environments.deploy],
        plugins=[DrillyardPlugin(targets=[each.target for each in drills])] if options.host_drills else [],
    )
    drill_queue = options.task_queue if options.host_drills else "drillyard"
    async with worker:
        try:
            outcome = await client.execute_workflow(
                ReleaseWorkflow.run,
                Release(version=options.version, drill=drill, drill_queue=drill_queue),
                id=f"release-{options.version}",
                task_queue=options.task_queue,
            )
        except WorkflowFailureError as error:
            print(f"{options.version} is abandoned: {error.cause}")
            return 1
    print(f"{options.version} is {'promoted' if outcome.promoted else 'blocked'}: {outcome.reason}")
    print(f"drillyard show {outcome.run_id}")
    return 0 if outcome.promoted else 1


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("version")
    parser.add_argument("--drill", default="demo", help="a drill or suite: a file, or a built-in name")
    parser.add_argument("--target", help="staging's target, in place of the drill's own")
    parser.add_argument("--environments", type=Path, default=Path("environments"), help="the folder to deploy into")
    parser.add_argument("--task-queue", default="releases")
    parser.add_argument("--host-drills", action="store_true", help="run the drill in this worker, not in Drillyard's")
    try:
        sys.exit(asyncio.run(main(parser.parse_args())))
    except drillyard.DrillyardError as mistake:
        sys.exit(str(mistake))
