"""Masking a text that is still being written: how much of it can no later word change?"""

import re
import string

from hitl_console.base.secrecy import commands, formats, names
from hitl_console.base.secrecy.texts import Secrets, with_masks

# Only ASCII, as some languages put no space between words.
_VISIBLE = string.ascii_letters + string.digits + string.punctuation
_PROSE = re.compile(r"(?:[A-Za-z]{,9}')?([A-Za-z]{,19}[,.!?]?)")
# Whether a value is masked can depend on this many characters after it.
_CONTEXT = 2


def settled_length(secrets: Secrets, text: str) -> int:
    """No mask that starts before this place can come, go or grow."""
    places = [
        _last_word(text),
        *formats.unfinished(text),
        *names.unfinished(text),
        *commands.unfinished(text),
        *secrets.unfinished(text),
    ]
    length = min(places)
    for start, end in reversed(secrets.spans(text)):
        if start < length and (end > length or end > len(text) - _CONTEXT):
            length = start
    return length


def mask_settled(secrets: Secrets, text: str) -> str:
    """The start of what `secrets.mask` will give, however the text goes on."""
    length = settled_length(secrets, text)
    return with_masks(text[:length], [span for span in secrets.spans(text) if span[1] <= length])


def _last_word(text: str) -> int:
    """Only prose goes out before its word ends. Otherwise, what is held would confirm a guess at a key."""
    before = text.rstrip(_VISIBLE)
    if prose := _PROSE.fullmatch(text, len(before)):
        return prose.start(1) if formats.could_start_token(prose[1]) else len(text)
    return len(before)
