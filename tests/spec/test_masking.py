import html
import json
from urllib.parse import quote, quote_plus

import pytest

from drillyard.spec.masking import mask, mask_value

SECRET = "p/a<s>s&\"wö'rd +1"
ESCAPES = {
    "none": str,
    "json": json.dumps,
    "json twice": lambda text: json.dumps(json.dumps(text)),
    "php": lambda text: json.dumps(text).replace("/", "\\/"),
    "go": lambda text: json.dumps(text).replace("<", "\\u003c").replace(">", "\\u003E").replace("&", "\\u0026"),
    "html": html.escape,
    "html twice": lambda text: html.escape(html.escape(text)),
    "html numbers": lambda text: "".join(
        char if (char.isalpha() and char.isascii()) or char == "1" else f"&#{ord(char)};" for char in text
    ),
    "html in json": lambda text: json.dumps(html.escape(text)),
    "url": quote,
    "form": quote_plus,
    "bytes": lambda text: repr(text.encode())[1:],
}


@pytest.mark.parametrize("escape", ESCAPES.values(), ids=ESCAPES)
def test_a_secret_is_masked_however_it_is_escaped(escape):
    assert mask(f"bad key {escape(SECRET)} given", (SECRET,)).translate(dict.fromkeys(b"\"'\\")) == "bad key *** given"


def test_a_secret_that_was_cut_off_is_masked_and_other_text_is_not():
    assert mask("bad key sk_test_abcdef...", ("sk_test_abcdefghij",)) == "bad key ***..."
    assert mask("all is well, sk_", ("sk_test_abcdefghij",)) == "all is well, sk_"


def test_numbers_and_keys_are_masked():
    masked = mask_value({"4242": [4242, 17, True, None]}, lambda text: mask(text, ("4242",)))
    assert masked == {"***": ["***", 17, True, None]}
