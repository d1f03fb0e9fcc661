"""Says how the store is doing: in `health` all the time, and by an event at each change."""

from collections.abc import Iterator
from time import monotonic

from firmware_bridge.times import Time
from gateway.payloads import StoreHealth, StoreState
from gateway.store.housekeeping import DamageReport
from gateway.store.store import Store
from models.events import Event

NEARLY_FULL = 0.9
ROOMY_AGAIN = 0.7
DAMAGE_SHOWN_SECONDS = 24 * 3600  # so that someone who looks once a day sees it


class StoreWatch:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._state: StoreState = "ok"  # as the last event had it
        self._lost = store.lost
        self._is_losing = False
        self._damage = ""
        self._damage_shown_until = 0.0

    def health(self) -> StoreHealth:
        store = self._store
        state = self._writing_state()
        damage = self._damage if monotonic() < self._damage_shown_until else ""
        if store.damage_reports:
            damage = _damage_in_words(store.damage_reports)
        return StoreHealth(
            state="damaged" if damage and state != "memory" else state,
            mb=round(store.size / 1e6, 1),
            max_mb=round(store.limit / 1e6, 1),
            problem=store.failure or store.problem or damage or None,
            damaged=store.damaged,
            to_migrate=store.to_migrate,
        )

    def events(self, time: Time) -> Iterator[Event]:
        def event(cause: str, message: str, state: str = "raised") -> Event:
            return Event(time, "", "store", state, f"store_{cause}", "store", message)

        store = self._store
        former = self._state
        self._state = self._writing_state()
        if self._state == "ok" and former != "ok":
            words = "can be written again." if store.damage_reports else "is well again. Nothing to do."
            yield event(former, f"The store {words}", "cleared")
        elif self._state != former:
            yield event(self._state, self._in_memory() if self._state == "memory" else self._nearly_full())
        if store.damage_reports:
            self._damage = _damage_in_words(store.damage_reports)
            self._damage_shown_until = monotonic() + DAMAGE_SHOWN_SECONDS
            store.damage_reports.clear()
            yield event("damaged", f"The store was {self._damage}. Run `aqgate backup`, and check the card.")
        has_lost_more = store.lost > self._lost
        if has_lost_more and not self._is_losing:
            yield event("losing", "Some messages were gone before they could be delivered; `health` counts them.")
        has_backlog = store.outbox.backlog > len(store.outbox.queues)
        self._is_losing = has_lost_more or (self._is_losing and has_backlog)
        self._lost = store.lost

    def _writing_state(self) -> StoreState:
        store = self._store
        if store.failure:
            return "memory"
        share = ROOMY_AGAIN if self._state == "nearly_full" else NEARLY_FULL
        return "nearly_full" if store.size >= share * store.limit and not store.to_migrate else "ok"

    def _in_memory(self) -> str:
        return (
            f"The store cannot be written: {self._store.failure}. "
            "Meanwhile readings wait in memory, and would not survive a restart."
        )

    def _nearly_full(self) -> str:
        limit = self._store.limit
        if limit < self._store.room.cap:
            where = f"the {limit / 1e6:.0f} MB that the disk has room for"
            remedy = "free some space"
        else:
            where = f"its cap of {limit / 1e6:g} MB"
            remedy = "raise AQGATE_STORE_MAX_MB"
        return f"The store is near {where}, at which the oldest readings go. Run `aqgate backup`, or {remedy}."


def _damage_in_words(reports: list[DamageReport]) -> str:
    messages = sum(report.messages for report in reports)
    cost = f"{messages} of its messages could not be salvaged" if messages else "no message is known to be lost"
    kept = "".join(f"; the damaged file is kept as {report.set_aside.name}" for report in reports if report.set_aside)
    return f"damaged, and {cost}{kept}"
