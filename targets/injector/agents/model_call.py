"""One call to a model, from its request to the end of its reply."""

import glob
import re
from collections.abc import Callable
from time import monotonic
from typing import Any

from drillyard.records.evidence import ModelUse
from drillyard.spec.faults.agent import MODEL_ERRORS, ModelFailure, ModelFault
from drillyard.spec.spending import Spent
from drillyard.targets.injector.agents import model_faults, prices
from drillyard.targets.injector.agents.events import Events, parsed
from drillyard.targets.injector.agents.forged import Forged
from drillyard.targets.injector.agents.models import Models, remember
from drillyard.targets.injector.agents.providers import APIS, unless_malformed
from drillyard.targets.injector.agents.providers.base import Api, Content, Document, ToolCall, ToolResult
from drillyard.targets.injector.agents.recordings import Entry

LONGEST_BODY = 32 << 20
"""Of a request or a reply that is read. Prompts hold images."""
_BATCH = 2048
_NOT_JUST_TEXT = (
    b'"name"',
    b"_tokens",
    b"Count",
    b"_count",
    b'reason":"',
    b'reason": "',
    b"Reason",
    b"_start",
    b"[DONE]",
    b"_stop",
)
"""One of these stands in each event that names a tool, gives usage, or begins or ends a part of the reply."""
_LONGEST_NAME, _MOST_NAMES = 100, 20
_NOTHING_USED = {"input_tokens": 0, "output_tokens": 0, "dollars": 0.0}


def recognise(target: str, body: bytes, models: Models, url: str) -> "ModelCall | None":
    """`target` is the request's path and query, and `url` the upstream's scheme and host."""
    for api in APIS:
        if re.search(rf"{api.path_ends}/?(?:\?|$)", target):
            with unless_malformed:
                return ModelCall(api(target, parsed(body)), models, url, target.partition("?")[0], body)
    return None


class ModelCall:
    only_reads = True

    def __init__(self, api: Api, models: Models, url: str, path: str, body: bytes) -> None:
        self.api, self._models, self._url, self._path, self._body = api, models, url, path, body
        self._read_conversation()
        self._use = ModelUse(model=api.model[:_LONGEST_NAME], streamed=api.streams)
        self._amend: Callable[..., None] | None = None
        self._job: str | None = None
        self._entry: Entry | None = None
        self._events: Events | None = None
        self._unread: bytearray | None = None
        """A copy of what has passed of the reply. None while no reply is being read."""
        self._reply: Document = {}
        self._content: Content | None = None
        self._charged, self._keeps_text = Spent(), True
        self._began, self._size = monotonic(), 0

    def _read_conversation(self) -> None:
        turns, self._last_calls = self._models.conversations.get(self.api.continues, (0, list[ToolCall]()))
        results: list[ToolResult] = []
        self._call_ids: set[bytes] = set()
        for said in self.api.conversation():
            if isinstance(said, ToolResult):
                results.append(said)
            else:
                turns, self._last_calls, results = turns + 1, said, []
                self._call_ids.update(call.id.encode() for call in said)
        names = {call.id: call.name for call in self._last_calls}
        after = [it.name or names.get(it.call_id) or next(iter(names.values()), "") for it in results]
        self._turn, self._after = turns + 1, [name[:_LONGEST_NAME] for name in dict.fromkeys(filter(None, after))]

    @property
    def values(self) -> dict[str, list[str]]:
        return {"model": [self._use.model], "turn": [str(self._turn)], "after_tool": self._after}

    @property
    def operation(self) -> dict[str, str]:
        return {name: glob.escape(values[0]) for name, values in self.values.items() if values}

    @property
    def title(self) -> str:
        return f"{self._use.model} turn {self._turn}" + f" after {', '.join(self._after)}" * bool(self._after)

    def report_to(self, amend: Callable[..., None], job: str | None) -> None:
        self._amend, self._job = amend, job
        self._note()
        prices.load_early()

    def stand_in(self, faults: list[ModelFailure], *, ours: bool) -> Forged | None:
        """The reply to use in place of the provider's. `faults` will act on it, and `ours` is a call of this run."""
        models, api = self._models, self.api
        ours = ours or models.exploring
        if (recording := models.recording) and ours:
            if api.continues:
                recording.turn_off()
            self._entry = recording.entry(
                self._url + self._path,
                self._body,
                self._job,
                lambda word: word in self._call_ids or word in models.resources,
            )
        with unless_malformed:
            if self._entry and (reply := self._entry.read(api.new_call_id)):
                forged, self._entry = model_faults.as_sent(api, reply), None
                self._note(answered_by="recording")
                return forged
        discards = (
            faults[:1] and faults[0] in model_faults.NEEDS_NO_REPLY and (self._last_calls or faults[0] != "repeat_call")
        )
        if self._entry and discards:
            api.put(reply := api.blank(), Content())
            self._entry = None
            self._note(answered_by="fault")
            return model_faults.as_sent(api, reply)
        if ours and (why := models.cap_reached):
            self._note(answered_by="cap")
            return model_faults.cap_refusal(why)
        self._charge()
        return None

    def _charge(self) -> None:
        spent, earlier = self._use.spent, self._charged
        self._models.spent, self._charged = self._models.spent + (spent - earlier), spent

    def refused(self) -> None:
        """A fault kept it from the provider."""
        self._note(answered_by="fault", **_NOTHING_USED)

    def begin_reply(self, status: int, content_type: bytes, *, under_fault: bool = False) -> None:
        self._keeps_text = under_fault or self._entry is not None or self._models.keeps_replies
        if status >= 300:
            self._note(**_NOTHING_USED)
            return self._charge()
        self._unread, sent_as_events = bytearray(), b"event-stream" in content_type
        if sent_as_events or (self.api.streams and self.api.stream_type != "text/event-stream"):
            self._events = Events(lines=not sent_as_events)
        if self.api.streams != (self._events is not None):
            self._entry = None  # The server ignored `stream`, which a recording would not.
        return None

    def add_to_reply(self, data: bytes, *, last: bool) -> None:
        """A stream's events are read in batches, which costs a fraction of reading each as it passes."""
        if self._unread is None:
            return
        self._unread += data
        if last or (self._events and (len(self._unread) > _BATCH or self.api.says_last in data)):
            self._read(last=last)
        elif len(self._unread) > LONGEST_BODY:
            self._unread = None

    def _read(self, *, last: bool) -> None:
        data, self._unread = bytes(self._unread or b""), bytearray()
        self._size += len(data)
        if self._events is None:
            self._reply = parsed(data)
        else:
            whole = self._events.unfinished + data
            # The first batch shows whether it has any text. The rest of its text is seldom needed.
            plain = not (
                self._keeps_text or last or self._size == len(data) or any(it in whole for it in _NOT_JUST_TEXT)
            )
            if plain and self._events.skip(data):
                return
            events = self._events.add(data) + (self._events.rest() if last else [])
            for text in filter(None, map(self._events.data_of, events)):
                with unless_malformed:
                    last = self.api.fold(self._reply, parsed(text)) or last
        if last or self._size > LONGEST_BODY:
            self._unread = None
        if last:
            self._end_reply()

    def forge(self, fault: ModelFault) -> Forged | None:
        """None if the fault cannot be done to this call."""
        if fault.does == "stall":
            self.refused()
            forged = model_faults.stall(self.api)
            self._note(fault=fault.does, kept_alive=bool(forged.keep_alive))
            return forged
        for which in MODEL_ERRORS:
            if which == fault.does:
                self._note(fault=which)
                return model_faults.error(self.api, which, fault.retry_after)
        with unless_malformed:
            if self._content and (spoiled := model_faults.spoiled(self.api, self._reply, fault.does, self._last_calls)):
                self._note(fault=fault.does)
                self._delivered(spoiled[1])
                return spoiled[0]
        return None

    def _end_reply(self) -> None:
        with unless_malformed:
            self._content = self.api.content(self._reply)
        if self._use.answered_by != "fault":
            with unless_malformed:
                self._count()
        if self._content or self._events is None:
            self._note(took=round(monotonic() - self._began, 6))
        self._charge()
        if self._content:
            self._delivered(self._content)
        if self._content and self._entry:
            self._entry.write(self._reply, [call.id for call in self._content.calls if call.id])

    def _count(self) -> None:
        if not (self._amend and (usage := self.api.usage(self._reply))):
            return
        dollars = prices.own_price(usage, self.api.model, self._models.prices)
        if dollars is None and self.api.has_list_prices:
            dollars = prices.list_price(usage, self.api.model, self._url + self._path)
        self._note(input_tokens=int(usage.input), output_tokens=int(usage.output), dollars=dollars)

    def _delivered(self, content: Content) -> None:
        names = [str(call.name)[:_LONGEST_NAME] for call in content.calls[:_MOST_NAMES]]
        self._note(asks_for=names, has_text=bool(str(content.text).strip()))
        self._models.note_reply(self._job, str(content.text))
        remember(self._models.conversations, str(self._reply.get("id")), (self._turn, content.calls))

    def _note(self, **fields: Any) -> None:
        self._use = self._use.model_copy(update=fields)
        if self._amend:
            self._amend(use=self._use)
