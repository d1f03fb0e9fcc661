"""Says how the store is doing: in `health` all the time, and by an event at each change."""

from collections.abc import Iterator

from gateway.payloads import StoreHealth
from gateway.store.store import Store
from models.events import Event

NEARLY_FULL, ROOMY_AGAIN = 0.9, 0.7
_MESSAGES = {
    "ok": "The store is well again. Nothing to do.",
    "memory": "The store cannot be written ({problem}), so readings wait in memory and would not survive a restart. "
    "Free some space, or replace the card.",
    "nearly_full": "The store is near its cap of {max_mb:g} MB, at which the oldest readings go. Run `aqgate backup`, "
    "or raise AQGATE_STORE_MAX_MB.",
}


class StoreWatch:
    def __init__(self, store: Store) -> None:
        self._store, self._state = store, "ok"
        self._lost, self._is_losing = store.lost, False

    def health(self) -> StoreHealth:
        store = self._store
        is_full = store.size >= (ROOMY_AGAIN if self._state == "nearly_full" else NEARLY_FULL) * store.cap
        return StoreHealth(
            state="memory" if store.failure else "nearly_full" if is_full else "ok",
            mb=round(store.size / 1e6, 1),
            max_mb=store.cap / 1e6,
            problem=store.failure or None,
        )

    def events(self, time: int) -> Iterator[Event]:
        def event(cause: str, message: str, state: str = "raised") -> Event:
            return Event(time, "", "store", state, f"store_{cause}", "store", message)

        store, health = self._store, self.health()
        former, self._state = self._state, health["state"]
        if self._state != former:
            message = _MESSAGES[self._state].format(**health)
            yield event(former, message, "cleared") if self._state == "ok" else event(self._state, message)
        while store.set_aside:
            name = store.set_aside.pop(0).name
            yield event(
                "damaged", f"The store was damaged. It is kept as {name}, and a new one is in use. Check the card."
            )
        if store.lost > self._lost and not self._is_losing:
            yield event("losing", "Undelivered messages had to be dropped; `health` counts them. Restore the broker.")
        self._is_losing = store.lost > self._lost or (
            self._is_losing and store.outbox.backlog > len(store.outbox.queues)
        )
        self._lost = store.lost
