"""One version of an open file, and the checks that run on it while it is the latest.

The text is checked at once. All that needs the data waits for a pause in the typing, runs on
another thread, and ends at the next key. So no answer waits for it.
"""

import asyncio
from collections.abc import Callable
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import suppress
from typing import TypeVar

from bmodel.clock import Cancellation, OutOfTime, check_time, ending_on, time_limit
from bmodel.editor.checking import (
    DataCheck,
    TextCheck,
    check_text,
    check_with_data,
    conditionals_of,
    start_mistakes,
)
from bmodel.editor.hover import Conditionals
from bmodel.editor.positions import Lines
from bmodel.grammar.errors import Code, ModelError
from bmodel.grammar.source import Source

Result = TypeVar("Result")
Publish = Callable[["Draft", TextCheck, list[ModelError]], None]

PAUSE_SECONDS = 0.25
MOST_SECONDS = 60  # for each stage that needs the data

_quick = ThreadPoolExecutor(1, "text")
_slow = ThreadPoolExecutor(1, "data")


class Draft:
    def __init__(
        self, uri: str, version: int | None, source: Source, lines: Lines, previous: "Draft | None"
    ) -> None:
        self.uri = uri
        self.version = version
        self.source = source
        self.lines = lines
        self.data: DataCheck | None = None
        self.conditionals = Conditionals()
        # These may be of an earlier version. They serve the answers that cannot wait.
        self.recent_text: TextCheck | None = previous.recent_text if previous else None
        self.data_names: list[str] = previous.data_names if previous else []
        self.shows_data_mistakes: bool = previous.shows_data_mistakes if previous else False
        self._text: asyncio.Future[TextCheck] | None = None
        self._cancellation = Cancellation()

    def abandon(self) -> None:
        self._cancellation.set()

    async def text(self) -> TextCheck:
        if self._text is None:
            self._text = asyncio.wrap_future(_quick.submit(check_text, self.source))
        self.recent_text = await asyncio.shield(self._text)
        return self.recent_text

    async def check(self, publish: Publish, is_saved: bool) -> None:
        """Run the stages. Only a saved model is started, because that compiles it."""
        await asyncio.wrap_future(_quick.submit(int))  # wait for its turn: it may be stale by then
        self._end_if_abandoned()
        text = await self.text()
        self._end_if_abandoned()
        if text.mistakes or not self.shows_data_mistakes:  # or those would blink at each key
            publish(self, text, text.mistakes)
        if not is_saved:
            await asyncio.sleep(PAUSE_SECONDS)
        try:
            self.data = data = await self._slowly(lambda: check_with_data(text))
        except OutOfTime:
            message = f"checking against the data took over {MOST_SECONDS} s. Use bmodel check"
            self.data = data = DataCheck([*text.mistakes, ModelError(message, code=Code.LIMIT)])
        self.shows_data_mistakes = len(data.mistakes) > len(text.mistakes)
        publish(self, text, data.mistakes)
        if (model := data.model) is None:
            return
        self.data_names = list(model.recipe.variables)

        def derive() -> None:
            for derivation in conditionals_of(model):
                self.conditionals.add(derivation)
                check_time()
            self.conditionals.is_complete = True

        try:
            await self._slowly(derive)
        except ModelError as error:
            self.conditionals.problem = f"Its full conditional was not found: {error.message}."
        if is_saved and text.has_data:
            with suppress(OutOfTime):
                if mistakes := await self._slowly(lambda: start_mistakes(model)):
                    publish(self, text, mistakes)

    def _end_if_abandoned(self) -> None:
        if self._cancellation.is_set():
            raise asyncio.CancelledError

    async def _slowly(self, work: Callable[[], Result]) -> Result:
        def run() -> Result:
            try:
                with ending_on(self._cancellation), time_limit(MOST_SECONDS):
                    check_time()
                    return work()
            except KeyboardInterrupt:  # how the engine ends when it is abandoned
                raise CancelledError from None

        result = await asyncio.wrap_future(_slow.submit(run))
        self._end_if_abandoned()
        return result
