"""Connections to the servers: the shared service that the settings name, or else the local stack."""

import asyncio
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass

from pydantic import SecretStr
from temporalio.client import Client

from drillyard.client.runs import Runs
from drillyard.errors import Unavailable
from drillyard.evidence.store import Store
from drillyard.settings import Settings
from drillyard.spec.drill import Drill, Suite
from drillyard.spec.registry import Registry
from drillyard.spec.target import Target
from drillyard.spec.variables import mentioned
from drillyard.stack.connections import (
    connect_temporal,
    database_url,
    names_local_stack,
    retry_unavailable,
    shared_temporal,
)
from drillyard.stack.home import Plan
from drillyard.stack.local import START_WITHIN, LocalStack
from drillyard.stack.notices import Notify, ignore
from drillyard.stack.servers import postgres_url
from drillyard.stack.services import CORE
from drillyard.targets.injector.control.client import InjectorClient

RETRY_OUTAGE_FOR = 60.0
"""Seconds for which a request to a server that has stopped answering is tried again."""


@dataclass(frozen=True)
class Session:
    settings: Settings
    store: Store
    client: Client
    stack: LocalStack | None = None
    injector: InjectorClient | None = None
    """The local stack's."""

    @property
    def local(self) -> bool:
        return self.stack is not None

    @property
    def runs(self) -> Runs:
        return Runs(self.client, self.store, self.settings.task_queue)

    async def register(self, subject: Drill | Suite | Target, owner: str | None = None) -> None:
        """Makes the targets known to the local stack. A shared service knows only those that it was started with.

        `owner` is the run or schedule that is to keep today's values of the targets' variables.
        """
        if self.stack is None:
            return
        members = subject.drills if isinstance(subject, Suite) else [subject]
        targets = [member.target if isinstance(member, Drill) else member for member in members]
        registry, registered, all_supplied = Registry(self.stack.home.registry), [], set[str]()
        for target in {target.digest: target for target in targets if isinstance(target, Target)}.values():
            variables = {name for name, _ in mentioned(target.model_dump(mode="json"))}
            supplied = await self.stack.supply(target.name, variables)
            registry.put(target, values := {**os.environ, **supplied})
            registered.append((target, values))
            all_supplied.update(supplied)
        if owner:
            registry.keep_for(owner, registered, all_supplied)


@asynccontextmanager
async def open_session(*, start: bool = True, keep: bool = False, notify: Notify = ignore) -> AsyncIterator[Session]:
    """Without `start`, a local stack that is down raises `StackDown`. `keep` takes effect if the block succeeds."""
    settings = Settings.read()
    if config := shared_temporal(settings):
        url = database_url(settings)
        notify(f"Using Temporal at {config['target_host']}, namespace {config.get('namespace', 'default')}")
        client = await connect_temporal(config)
        async with _store(url) as store:
            yield Session(settings, store, client)
        return
    stack = LocalStack(settings, notify)
    async with stack.joined(CORE, start=start) as plan:
        await stack.ready(CORE)
        address = plan.address("temporal")
        notify(f"Using the local stack: Temporal at {address}, its UI at http://{plan.address('ui')}")
        client = await retry_unavailable(lambda: connect_temporal({"target_host": address}), START_WITHIN)
        async with _local_store(stack, plan) as store, InjectorClient(plan.address("guardian"), plan.token) as injector:
            yield Session(_local_settings(settings, plan), store, client, stack, injector)
            if keep:
                async with stack.changing() as kept:
                    kept.keep = True


@asynccontextmanager
async def open_evidence(notify: Notify = ignore) -> AsyncIterator[Store]:
    """The evidence alone. Of a local stack that is down, it starts only PostgreSQL."""
    settings = Settings.read()
    if (settings.database_url and not names_local_stack(settings)) or shared_temporal(settings):
        async with _store(database_url(settings)) as store:
            yield store
        return
    stack = LocalStack(settings, notify)
    async with stack.joined(["postgres"]) as plan:
        await stack.ready(["postgres"])
        async with _local_store(stack, plan) as store:
            yield store


@asynccontextmanager
async def _store(url: str, retry_for: float = 0.0) -> AsyncIterator[Store]:
    store = await retry_unavailable(lambda: Store.connect(url), retry_for)
    try:
        yield store
    finally:
        await store.close()


@asynccontextmanager
async def _local_store(stack: LocalStack, plan: Plan) -> AsyncIterator[Store]:
    async with _store(postgres_url(plan.ports["postgres"], plan.password), START_WITHIN) as store:
        try:
            yield store
        finally:
            with suppress(Unavailable, TimeoutError):  # Temporal is asked too, and is the authority.
                async with asyncio.timeout(2):
                    stack.unfinished = [result.run_id for result in await store.results(running=True, members=False)]


def _local_settings(settings: Settings, plan: Plan) -> Settings:
    return settings.model_copy(
        update={
            "database_url": SecretStr(postgres_url(plan.ports["postgres"], plan.password)),
            "task_queue": plan.task_queue,
            "injector_address": f"http://{plan.address('guardian')}",
            "injector_token": SecretStr(plan.token),
        }
    )
