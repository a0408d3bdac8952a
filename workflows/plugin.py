"""Hosting drills in a Temporal worker."""

import dataclasses
import os
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import Any

from temporalio.contrib.pydantic import PydanticPayloadConverter
from temporalio.converter import DataConverter, DefaultPayloadConverter
from temporalio.plugin import SimplePlugin
from temporalio.worker import (
    ActivityInboundInterceptor,
    ExecuteActivityInput,
    Interceptor,
    WorkerConfig,
    WorkflowRunner,
)
from temporalio.worker.workflow_sandbox import SandboxedWorkflowRunner

from drillyard.activities import (
    baseline,
    closing,
    explore,
    groups,
    load,
    opening,
    sampling,
    schedules,
    settling,
    stage,
    webhooks,
)
from drillyard.activities.runtime.services import CURRENT, Services
from drillyard.errors import Invalid
from drillyard.settings import Settings
from drillyard.spec.target import Target
from drillyard.workflows.drill import DrillWorkflow
from drillyard.workflows.explore import ExploreWorkflow
from drillyard.workflows.lifecycle import UndertakerWorkflow
from drillyard.workflows.schedule import ScheduledWorkflow
from drillyard.workflows.suite import SuiteWorkflow

WORKFLOWS: list[type] = [
    DrillWorkflow,
    SuiteWorkflow,
    ExploreWorkflow,
    UndertakerWorkflow,
    ScheduledWorkflow,
]
ACTIVITIES: list[Any] = [
    opening.open_run,
    opening.claim_target,
    load.send_load,
    load.end_load,
    sampling.sample_target,
    baseline.take_baseline,
    stage.inject,
    stage.observe,
    stage.roll_back,
    stage.verify,
    settling.settle,
    closing.close_run,
    groups.open_group,
    groups.close_group,
    explore.choose_drill,
    explore.close_exploration,
    schedules.count_skipped,
    schedules.pause_schedule,
    schedules.stored_result,
    webhooks.deliver,
]


class DrillyardPlugin(SimplePlugin):
    """Adds Drillyard's workflows and activities to a worker, which may then drill `targets` and no others.

    Give it to `Client.connect`, which passes it on to the client's workers, or to a `Worker` whose client has
    Temporal's pydantic data converter.
    """

    def __init__(self, settings: Settings | None = None, *, targets: Sequence[Target] = ()) -> None:
        self._services = Services(settings or Settings.read())
        self._workers = 0
        self._without_injector = [target.name for target in targets if not target.injector]
        for target in targets:
            self._services.registry.put(target, os.environ)
        super().__init__(
            "drillyard",
            data_converter=_with_pydantic,
            interceptors=[_ServicesInterceptor(self._services)],
            workflows=WORKFLOWS,
            activities=ACTIVITIES,
            workflow_runner=_with_drillyard_passthrough,
            run_context=self._serving,
        )

    def configure_worker(self, config: WorkerConfig) -> WorkerConfig:
        """A client alone needs no settings, so they are checked only here."""
        settings = self._services.settings
        needed: dict[str, object] = {"DRILLYARD_DATABASE_URL": settings.database_url}
        if self._without_injector:
            needed["DRILLYARD_INJECTOR_ADDRESS"] = settings.injector_address
            needed["DRILLYARD_INJECTOR_TOKEN"] = settings.injector_token
        if missing := [name for name, value in needed.items() if not value]:
            raise Invalid(
                f"DrillyardPlugin cannot run drills without {', '.join(missing)}. "
                'For the local stack, run `drillyard up` and then `eval "$(drillyard env)"`.'
            )
        return super().configure_worker(config)

    @asynccontextmanager
    async def _serving(self) -> AsyncIterator[None]:
        self._workers += 1
        try:
            yield
        finally:
            self._workers -= 1
            if not self._workers:
                await self._services.aclose()


def _with_pydantic(converter: DataConverter | None) -> DataConverter:
    converter = converter or DataConverter.default
    if converter.payload_converter_class is not DefaultPayloadConverter:
        return converter
    return dataclasses.replace(converter, payload_converter_class=PydanticPayloadConverter)


def _with_drillyard_passthrough(runner: WorkflowRunner | None) -> WorkflowRunner:
    """The sandbox would import Drillyard anew for each run, which is slow and makes second copies of its models."""
    runner = runner or SandboxedWorkflowRunner()
    if not isinstance(runner, SandboxedWorkflowRunner):
        return runner
    return dataclasses.replace(runner, restrictions=runner.restrictions.with_passthrough_modules("drillyard"))


class _ServicesInterceptor(Interceptor):
    def __init__(self, services: Services) -> None:
        self._services = services

    def intercept_activity(self, next: ActivityInboundInterceptor) -> ActivityInboundInterceptor:
        services = self._services

        class WithServices(ActivityInboundInterceptor):
            async def execute_activity(self, input: ExecuteActivityInput) -> Any:
                CURRENT.set(services)
                return await super().execute_activity(input)

        return WithServices(next)
