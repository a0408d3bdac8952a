"""The `kafka` probe: how far a consumer group is behind."""

import asyncio
import logging
from contextlib import AsyncExitStack
from typing import Any

from drillyard.activities.sources.client import NotCreatedYet, OutOfReach, ProbeClient, Query
from drillyard.spec.sources import Lag


class KafkaClient(ProbeClient[Lag]):
    def __init__(self) -> None:
        self._clients: dict[tuple[str, str], tuple[Any, Any]] = {}
        self._opening, self._closing = asyncio.Lock(), AsyncExitStack()

    async def value(self, settings: Lag, query: Query) -> int:
        """Where the group has committed nothing, all that the partition holds counts."""
        import aiokafka  # Few workers need it, and it is slow to load.

        logging.getLogger("aiokafka").setLevel(logging.CRITICAL)  # The failed reading reports the error.
        try:
            cluster, group = await self._connected(aiokafka, settings)
            if not (numbers := (await cluster.fetch_all_metadata()).partitions_for_topic(settings.topic)):
                raise NotCreatedYet(f"Kafka has no topic named {settings.topic}")
            partitions = [aiokafka.TopicPartition(settings.topic, number) for number in numbers]
            committed = await asyncio.gather(*map(group.committed, partitions))
            first, end = await asyncio.gather(group.beginning_offsets(partitions), group.end_offsets(partitions))
        except aiokafka.errors.KafkaError as error:
            raise OutOfReach(str(error)) from None
        return sum(max(end[it] - max(done or 0, first[it]), 0) for it, done in zip(partitions, committed, strict=True))

    async def _connected(self, aiokafka: Any, settings: Lag) -> tuple[Any, Any]:
        """The consumer subscribes to nothing, so it never joins the group."""
        key, servers = (settings.brokers, settings.group), [it.strip() for it in settings.brokers.split(",")]
        async with self._opening, AsyncExitStack() as opened:
            if key not in self._clients:
                cluster = aiokafka.AIOKafkaClient(bootstrap_servers=servers)
                opened.push_async_callback(cluster.close)
                await cluster.bootstrap()
                group = aiokafka.AIOKafkaConsumer(
                    bootstrap_servers=servers, group_id=settings.group, enable_auto_commit=False
                )
                opened.push_async_callback(group.stop)
                await group.start()
                self._clients[key] = cluster, group
                self._closing.push_async_exit(opened.pop_all())
        return self._clients[key]

    async def aclose(self) -> None:
        self._clients.clear()
        await self._closing.aclose()
