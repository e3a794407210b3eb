"""ClinicalBERT's cleaning (Huang et al. 2020), for pre-training, fine-tuning and rated terms alike.

The release deletes every run of digits before a full stop, so that 37.5 becomes 5. With `whole_decimals`
only a list's markers go, and "37.5." or "in 2005." keeps both its number and its stop. A run of
underscores then goes whole too, where the release would leave one of the three in MIMIC-IV's placeholder.
"""

import pyarrow as pa
import pyarrow.compute as pc

# One or two digits and a stop, where a line or a sentence begins. After a colon any number but 1 is likelier
# a value. RE2 cannot look ahead: \B is a stop that no letter or digit follows.
_MARKER = r"(?:(^|[\r\n]|[.;!?][ \t])[ \t]*[0-9]{1,2}|(:[ \t])[ \t]*1)\.(?:\B|([a-z]))"
_AFTER_NUMBERS = (
    (r"dr\.", "doctor"),
    (r"m\.d\.", "md"),
    (r"admission[ \r\n]date:", ""),  # the release has made each line break a space by now
    (r"discharge[ \r\n]date:", ""),
)


def _lower(texts: pa.Array) -> pa.Array:
    """Arrow's lower case is not Python's for İ or a final Σ."""
    if pc.all(pc.string_is_ascii(texts)).as_py():
        return pc.ascii_lower(texts)
    return pa.array([text.lower() for text in texts.to_pylist()], pa.string())


def clean_words(texts: pa.Array, whole_decimals: bool) -> pa.ListArray:
    """Each text's white-space words. Its first and its last may be empty."""
    texts = _lower(texts.cast(pa.string()).fill_null(""))
    numbers = (_MARKER, r"\1\2\3") if whole_decimals else (r"[0-9]+\.", "")
    rules = r"--|__+|==" if whole_decimals else r"--|__|=="
    for pattern, replacement in ((r"\[[^\]]*\]", ""), numbers, *_AFTER_NUMBERS, (rules, "")):
        texts = pc.replace_substring_regex(texts, pattern, replacement)
    return pc.utf8_split_whitespace(texts)


def clean(texts: pa.Array, whole_decimals: bool) -> pa.Array:
    """Each text's words, joined by single spaces."""
    return pc.ascii_trim(pc.binary_join(clean_words(texts, whole_decimals), " "), " ")
