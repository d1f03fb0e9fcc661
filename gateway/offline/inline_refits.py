"""The refits of `replay`, made on the spot from the blocks that have passed."""

from collections.abc import Callable, Iterable, Iterator

from firmware_bridge.block import Block
from firmware_bridge.errors import InputError
from firmware_bridge.recording import BlockFile, in_pieces
from firmware_bridge.reference import ReferenceValue
from firmware_bridge.times import EVER, Time, format_time
from gateway.terminal import say
from models.calibration.folder import Calibration
from models.calibration.registry import Registry
from models.repair.refit.trial import RefitRequest


class InlineRefitter:
    def __init__(
        self, registry: Registry, method: str, values_between: Callable[[Time, Time], Iterable[ReferenceValue]]
    ) -> None:
        self._registry = registry
        self._method = method
        self._values_between = values_between
        self._past = BlockFile()
        self._requests: list[RefitRequest] = []

    def remember(self, block: Block) -> None:
        """Call it as each block comes out of the pipeline. A refit needs only what went before its request."""
        self._past.add(block)

    def submit(self, request: RefitRequest) -> None:
        self._requests.append(request)

    def finished(self) -> Iterator[tuple[RefitRequest, Calibration | None]]:
        while self._requests:
            request = self._requests.pop(0)
            try:
                calibration = self._fit(request)
            except InputError as error:
                say(f"{format_time(request.time)}: no refit of {request.target} for {request.node}: {error}")
                calibration = None
            yield request, calibration

    def _fit(self, request: RefitRequest) -> Calibration:
        past = self._past.recording()
        if self._method == "default":
            from models.training.refit import fit_challenger, history_needed

            history = history_needed(request)
            own_blocks = in_pieces([past.for_nodes([request.node])], *history)
            return fit_challenger(request, own_blocks, self._values_between(*history))
        from models.training.drift_paper.methods import paper_challenger

        values = self._values_between(-EVER, request.time)
        return paper_challenger(self._method, request, past, values, self._registry)
