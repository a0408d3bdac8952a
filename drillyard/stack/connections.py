"""Which servers the settings name, and connections to them whose errors say what to fix."""

import asyncio
import os
import time
from collections.abc import Awaitable, Callable
from datetime import timedelta
from typing import TypeVar

from temporalio.api.operatorservice.v1 import ListSearchAttributesRequest
from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
from temporalio.client import Client
from temporalio.contrib.pydantic import pydantic_data_converter
from temporalio.envconfig import ClientConfig, ClientConnectConfig
from temporalio.runtime import Runtime
from temporalio.service import RPCError, RPCStatusCode

from drillyard.errors import Invalid, Unavailable
from drillyard.settings import Settings
from drillyard.stack.home import Home
from drillyard.stack.launching import service_settings
from drillyard.stack.servers import SEARCH_ATTRIBUTES

_Answer = TypeVar("_Answer")
_TIMEOUT = 10.0


def names_local_stack(settings: Settings) -> bool:
    """Whether the settings are those that `drillyard env` printed. Commands then work as they do without them."""
    if not (settings.database_url and settings.local_stack and os.environ.get("TEMPORAL_ADDRESS")):
        return False
    home = Home(settings.home)
    plan = home.plan()
    if not {"temporal", "postgres", "guardian"} <= plan.ports.keys():
        return False
    return all(os.environ.get(name) == value for name, value in service_settings(home, plan).items())


def shared_temporal(settings: Settings) -> ClientConnectConfig | None:
    """None where the local stack is to be used."""
    return None if names_local_stack(settings) else named_temporal(settings)


def named_temporal(settings: Settings) -> ClientConnectConfig | None:
    """What Temporal's standard variables and profiles say."""
    try:
        config = ClientConfig.load_client_connect_config()
    except (RuntimeError, ValueError, OSError) as error:
        raise Invalid(f"Temporal's settings cannot be read: {error}") from None
    if config.get("target_host"):
        return config
    if not settings.local_stack:
        raise Invalid(
            "no Temporal address is set, and DRILLYARD_LOCAL_STACK=false turns the local stack off. "
            "Set TEMPORAL_ADDRESS."
        )
    if settings.database_url:
        raise Invalid(
            "DRILLYARD_DATABASE_URL is set, but TEMPORAL_ADDRESS is not. "
            "Set both to use a shared service, or neither to use the local stack."
        )
    return None


def database_url(settings: Settings) -> str:
    if settings.database_url is None:
        raise Invalid(
            "a Temporal address is set, but DRILLYARD_DATABASE_URL is not. "
            "Set it to the URL of the PostgreSQL database that holds the evidence."
        )
    url = settings.database_url.get_secret_value()
    if not url.startswith(("postgresql://", "postgres://")):
        raise Invalid("DRILLYARD_DATABASE_URL must be written as postgresql://USER:PASSWORD@HOST:PORT/DATABASE")
    return url


async def connect_temporal(config: ClientConnectConfig, runtime: Runtime | None = None) -> Client:
    address = config["target_host"]
    try:
        async with asyncio.timeout(_TIMEOUT):
            client = await Client.connect(**config, data_converter=pydantic_data_converter, runtime=runtime)
            request = DescribeNamespaceRequest(namespace=client.namespace)
            await client.workflow_service.describe_namespace(request, timeout=timedelta(seconds=_TIMEOUT))
    except RPCError as error:
        if error.status == RPCStatusCode.NOT_FOUND:
            namespace = config.get("namespace", "default")
            raise Invalid(f"Temporal at {address} has no namespace {namespace}: check TEMPORAL_NAMESPACE") from None
        if error.status in (RPCStatusCode.UNAUTHENTICATED, RPCStatusCode.PERMISSION_DENIED):
            raise Invalid(f"Temporal at {address} denied access: {error.message}. Check TEMPORAL_API_KEY.") from None
        raise Unavailable(f"a request to Temporal at {address} failed: {error.message}") from None
    except ValueError as error:
        raise Invalid(f"Temporal's settings for {address} are wrong: {error}") from None
    except (RuntimeError, TimeoutError) as error:
        raise Unavailable(f"Temporal at {address} cannot be reached: {str(error) or 'no answer'}") from None
    return client


async def missing_search_attributes(client: Client) -> list[str]:
    request = ListSearchAttributesRequest(namespace=client.namespace)
    known = await client.operator_service.list_search_attributes(request, timeout=timedelta(seconds=_TIMEOUT))
    return [name for name in SEARCH_ATTRIBUTES if name not in known.custom_attributes]


async def retry_unavailable(call: Callable[[], Awaitable[_Answer]], seconds: float) -> _Answer:
    """Tries again while the server is unavailable, as it is while it starts."""
    began = time.monotonic()
    while True:
        try:
            return await call()
        except Unavailable:
            waited = time.monotonic() - began
            if waited > seconds:
                raise
            await asyncio.sleep(min(0.05 + waited / 20, 1.0))
