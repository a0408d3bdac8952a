"""Finds a model's reply in a job's answer. Two jobs that hand their replies on in the same way get the same digests."""

import json
import re
from collections.abc import Callable

from drillyard.records.wire import ReplyInAnswer

_VARIES = re.compile(r"[\w-]*\d[\w-]*|\bNone\b|\bnull\b|[\s\"']+")
"""Ids and figures differ between any two jobs, and the rest are ways of printing nothing."""


def reply_in_answer(reply: str, answer: str, digest: Callable[..., str]) -> ReplyInAnswer:
    if not (reply := reply.strip()):
        return ReplyInAnswer(around=digest(_VARIES.sub("", answer)))
    forms = dict.fromkeys([reply, *(json.dumps(reply, ensure_ascii=plain)[1:-1] for plain in (False, True))])
    # `charged 12` is not in `charged 1250`.
    pieces = re.split(rf"(?<!\w)(?:{'|'.join(map(re.escape, forms))})(?!\w)", answer)
    if len(pieces) == 1:
        return ReplyInAnswer()
    start_of_line = pieces[-2].rpartition("\n")[2]
    return ReplyInAnswer(
        around=digest(_VARIES.sub("", " ".join(pieces))),
        after=digest(_VARIES.sub("", start_of_line), _VARIES.sub("", pieces[-1])),
    )
