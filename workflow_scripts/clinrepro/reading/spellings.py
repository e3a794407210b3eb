"""The ways in which people write a split or a sex, in lower case."""

SPLIT_NAMES = (
    dict.fromkeys(("train", "training"), "train")
    | dict.fromkeys(("dev", "development", "val", "valid", "validation", "tuning"), "dev")
    | dict.fromkeys(("test", "testing", "held_out"), "test")
)
SEXES = dict.fromkeys(("f", "female", "woman", "w", "2"), "F") | dict.fromkeys(("m", "male", "man", "1"), "M")
