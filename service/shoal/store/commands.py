"""What the store asks of Redis, be it one server or a cluster."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, Literal, cast

from redis import exceptions
from redis._parsers import Encoder
from redis.commands import AsyncCoreCommands
from redis.commands.core import AsyncScript

Command = tuple[Any, ...]

OLDEST_VERSION = 7

NO_REPLY = (exceptions.ConnectionError, exceptions.TimeoutError)


class Commands(AsyncCoreCommands):
    """redis-py's method for each command, all of which end in `execute_command`."""

    _is_async_client: Literal[True] = True
    _event_dispatcher: Any = None

    def register_script(self, script: Any) -> AsyncScript:  # type: ignore[override]
        """redis-py's own is typed for its own clients alone."""
        return AsyncScript(cast(Any, self), script)

    def get_encoder(self) -> Encoder:
        return Encoder("utf-8", "strict", decode_responses=False)


class Redis(Commands):
    """No command is ever sent twice: only its caller knows whether that is safe."""

    @abstractmethod
    async def execute_command(self, *command: Any, **options: Any) -> Any: ...

    @abstractmethod
    async def durably(self, *command: Any) -> Any:
        """The raw reply to a write, once a replica has it too if there is one."""

    @abstractmethod
    async def read_many(self, commands: Sequence[Command]) -> list[Any]:
        """The replies to reads, with one round trip for each server."""

    @abstractmethod
    async def close(self) -> None: ...

    @property
    def durable(self) -> Commands:
        """The same commands, each sent `durably`."""
        return _Durable(self)


class _Durable(Commands):
    def __init__(self, redis: Redis) -> None:
        self._redis = redis

    def execute_command(self, *command: Any, **_: Any) -> Any:
        if command[0] == "SCRIPT LOAD":
            return self._redis.execute_command(*command)
        return self._redis.durably(*command)
