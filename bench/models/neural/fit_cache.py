"""Recent networks, kept so that a promotion or the final model need not train them again."""

from collections import OrderedDict
from collections.abc import Hashable
from threading import Lock
from typing import Any

_MAX_BYTES = 2**27
_BYTES_PER_ENTRY = 2000


class NetworkCache:
    """A thread-safe cache that evicts its oldest entries."""

    def __init__(self) -> None:
        self._entries: OrderedDict[Hashable, tuple[Any, int]] = OrderedDict()
        self._byte_count, self._lock = 0, Lock()

    def get(self, key: Hashable) -> Any:
        with self._lock:
            return self._entries.get(key, (None, 0))[0]

    def pop(self, key: Hashable) -> Any:
        with self._lock:
            value, byte_count = self._entries.pop(key, (None, 0))
            self._byte_count -= byte_count
            return value

    def put(self, key: Hashable, value: Any, byte_count: int) -> None:
        with self._lock:
            if key not in self._entries:
                self._entries[key] = value, byte_count + _BYTES_PER_ENTRY
                self._byte_count += byte_count + _BYTES_PER_ENTRY
            while self._byte_count > _MAX_BYTES:
                self._byte_count -= self._entries.popitem(last=False)[1][1]
