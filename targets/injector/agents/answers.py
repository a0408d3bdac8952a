"""Finds a model's reply in a job's answer. Two jobs that hand their replies on in the same way get the same digests."""

import json
import re
from collections.abc import Callable

from drillyard.records.wire import ReplyInAnswer

_FIGURE = re.compile(r"[\w-]*\d[\w-]*", re.ASCII)
_NOTHING = re.compile(r"\bNone\b|\bnull\b|[\s\"']+")
_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_LABEL_END = re.compile(r"(?:\n|: )\s*(?=\S)")
_MOST_ENDINGS = 20


def reply_in_answer(reply: str, answer: str, digest: Callable[..., str]) -> ReplyInAnswer:
    reply, answer = reply.strip(), _COLOUR.sub("", answer)
    if not reply:
        return ReplyInAnswer(around=digest(_form(answer)))
    # A program may hand on only the end of a reply, such as what follows `Final Answer:`.
    for start in [0, *[label.end() for label in _LABEL_END.finditer(reply)][-_MOST_ENDINGS:]]:
        if len(pieces := _without(reply[start:], answer)) > 1:
            start_of_line = pieces[-2].rpartition("\n")[2]
            return ReplyInAnswer(
                around=digest(_form(" ".join(pieces))), after=digest(_form(start_of_line), _form(pieces[-1]))
            )
    return ReplyInAnswer()


def _without(text: str, answer: str) -> list[str]:
    """`charged 12` is not in `charged 1250`. In JSON, the text is escaped."""
    forms = dict.fromkeys([text, *(json.dumps(text, ensure_ascii=plain)[1:-1] for plain in (False, True))])
    found = "|".join(re.escape(form) for form in forms if form in answer)
    return re.split(rf"(?:(?<!\w)|(?<=\\[nrt]))(?:{found})(?!\w)", answer, flags=re.ASCII) if found else [answer]


def _form(text: str) -> str:
    """Ids and figures differ between any two jobs, and there are several ways to print nothing."""
    return _NOTHING.sub("", _FIGURE.sub("0", text))
