import logging
import secrets
from collections.abc import Iterator
from typing import Any, Self

from hunch import _native
from hunch._reply import Delta, Reply, Timings, ToolCall


def log_notices(search: _native.DrafterSearch | None) -> None:
    for line in search.take_notices() if search else ():
        logging.getLogger("hunch").warning(line)


class Stream:
    """An iterator over a reply's text. Closing or dropping it cancels the request."""

    def __init__(self, job: _native.Job, search: _native.DrafterSearch | None, markers: list[str]) -> None:
        self._job = job
        self._search = search
        self._markers = markers  # control tokens, which are spelled out only for the parser
        self._texts: list[str] = []
        self._deltas: list[Delta] = []
        self._deltas_given = 0
        self.reply: Reply | None = None  # once it has ended

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> str:
        # Python handles signals between passes, since each is a call of its own.
        while self.reply is None:
            if text := self._advance():
                return text
        raise StopIteration

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def deltas(self) -> Iterator[Delta]:
        """The same reply, split into reasoning, content and tool calls."""
        while self.reply is None or self._deltas_given < len(self._deltas):
            if self._deltas_given == len(self._deltas):
                self._advance()
            else:
                self._deltas_given += 1
                yield self._deltas[self._deltas_given - 1]

    def close(self) -> None:
        """Ends the reply with the tokens that it has."""
        if self.reply is None:
            self._job.cancel()
            self._advance()

    def _advance(self) -> str:
        try:
            text, deltas, fields = self._job.advance()
        except BaseException:
            self._job.cancel()  # A traceback can keep this object alive for long.
            raise
        for marker in self._markers:
            text = text.replace(marker, "")
        self._texts.append(text)
        self._deltas += [Delta(*each) for each in deltas]
        log_notices(self._search)
        if fields is not None:
            self.reply = self._whole_reply(fields)
        return text

    def _joined(self, kind: str, call: int | None = None) -> str:
        return "".join(each.text for each in self._deltas if each.kind == kind and call in (None, each.call))

    def _whole_reply(self, fields: dict[str, Any]) -> Reply:
        calls = [
            ToolCall(f"call_{secrets.token_hex(12)}", each.text, self._joined("arguments", each.call))
            for each in self._deltas
            if each.kind == "call"
        ]
        if calls and fields["finish_reason"] == "stop":
            fields["finish_reason"] = "tool_calls"
        return Reply(
            text="".join(self._texts),
            content=self._joined("content"),
            reasoning=self._joined("reasoning"),
            tool_calls=calls,
            timings=Timings(**fields.pop("timings")),
            **fields,
        )
