"""Concurrent requests share one commit."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

from cellwatch.pipeline.ingest import Delivery, Ingest


class Committer:
    """While one commit waits for the disk, the requests that arrive gather for the next."""

    def __init__(self, ingest: Ingest) -> None:
        self._ingest = ingest
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="ingest")
        self._waiting: list[tuple[Delivery, asyncio.Future[None]]] = []
        self._task: asyncio.Task[None] | None = None

    async def commit(self, delivery: Delivery) -> None:
        done: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._waiting.append((delivery, done))
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(self._drain())
        await done

    async def _drain(self) -> None:
        while self._waiting:
            group, self._waiting = self._waiting, []
            writing = asyncio.wrap_future(self._thread.submit(self._ingest.append, [each for each, _ in group]))
            await asyncio.wait([writing])
            error = writing.exception()
            for _, done in group:
                if done.cancelled():
                    continue
                if error:
                    done.set_exception(error)
                else:
                    done.set_result(None)
