"""Escaping users' text, such as a state or an exception's message, so that any output can contain it."""

import re

# Control characters, lone surrogates and noncharacters; together they include all that XML 1.0 forbids.
_UNSAFE_CHARACTERS = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


def escape_control_characters(text: str, keep: str = "\t\n") -> str:
    r"""Return `text` with Python escapes, such as `\x1b`, for the unsafe characters that aren't in `keep`."""
    return _UNSAFE_CHARACTERS.sub(lambda match: match[0] if match[0] in keep else ascii(match[0])[1:-1], text)
