"""Writes notes in the made-up language, as runs of words and fixed phrases with stops between them."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from clinrepro.synthetic.language import Codes, Floats, Ints, long_tail, made_up_word
from clinrepro.text.documents import offsets_of

COMMON = ("the", "and", "was", "of", "with", "patient", "to", "on", "no", "daily", "stable", "noted,", "well")
QUIRKS = (
    "[**2141-3-9**]",
    "[**Hospital1 77**]",
    "250mg",
    "7.2",
    "128/76",
    'said "fine",',
    "follow-up",
    "\r\nPlan:",
    "\n1. continue",
    "Dr. [**Last Name (STitle) 12**]",
    "temp 37.5",
)
REASSURING = ("alert", "comfortable", "improving", "walks alone", "eating fully", "independent")
WORRYING = ("confused", "breathless", "worsening", "needs oxygen", "poor appetite", "frail")
DYING = ("comfort measures only", "family at bedside", "expired")
MENTIONED, BY_ALIAS = 0.85, 0.3  # the share of a stay's codes that its summary names, and of those by alias
ALIAS_SHARES = (0.7, 0.2, 0.1)
# Each service has its own phrase of jargon for the start, the middle and the end of a note.
SERVICES, SECTIONS = ("MEDICINE", "SURGERY", "CARDIOTHORACIC", "NEUROLOGY"), 3
JARGON, STOPS = 0.08, 0.14  # the share of phrases that are jargon, and that end a sentence
WORDS_A_PHRASE = 1.15
# Of the filler. It gives MIMIC-III's summaries about 150,000 distinct words, a third of them in three notes.
RARE = 0.01

Remarks = tuple[Ints, Ints]  # the note of each, and its phrase


class Writer:
    def __init__(self, common: int, rare: int, codes: Codes, generator: np.random.Generator) -> None:
        filler = [*COMMON, *QUIRKS, *map(made_up_word, range(common + rare))]
        self.first_rare, self.rare = len(filler) - rare, rare
        jargon = [
            f"{made_up_word(140_000 + 2 * topic)} {made_up_word(140_001 + 2 * topic)}"
            for topic in range(len(SERVICES) * SECTIONS)
        ]
        titles = [title.lower() for title in codes.titles]
        aliases = [alias for rank in zip(*codes.aliases, strict=True) for alias in rank]
        names = [*titles, *(f"no sign of {title}" for title in titles), *aliases]
        groups = (filler, jargon, REASSURING + WORRYING, DYING, names)
        self.first_jargon, self.first_sign, self.first_dying, self.first_title, self.first_stopped = (
            np.cumsum([len(group) for group in groups]).tolist()
        )
        self.phrases = pa.array([phrase + end for end in ("", ".\n") for group in groups for phrase in group])
        self.codes, self.generator = codes, generator
        # Looking a draw up in a table is far faster than searching the distribution for it.
        quantiles = (np.arange(2**21) + 0.5) / 2**21
        self.filler = np.searchsorted(long_tail(self.first_rare, 3, 1.1).cumsum(), quantiles).astype(np.int32)

    def mentions(self, note: Ints, code: Ints) -> Remarks:
        """`code` belongs to `note`, which usually names it."""
        named = self.generator.random(len(code)) < MENTIONED
        shares = [1 - BY_ALIAS, 0, *(BY_ALIAS * share for share in ALIAS_SHARES)]  # in the order of `names`
        form = self.generator.choice(len(shares), named.sum(), p=shares)
        return note[named], self.first_title + len(self.codes.written) * form + code[named]

    def denials(self, notes: int) -> Remarks:
        """Each note rules a random code out."""
        count = len(self.codes.written)
        return np.arange(notes), self.first_title + count + self.generator.choice(
            count, notes, p=self.codes.shares
        )

    def signs(self, impression: Floats, each: int) -> Remarks:
        """The iller that its patient seemed, the more of a note's signs are worrying."""
        note = np.repeat(np.arange(len(impression)), each)
        worrying = self.generator.normal(impression[note], 0.8) > 0.3
        sign = self.generator.integers(len(WORRYING), size=len(note))
        return note, self.first_sign + len(REASSURING) * worrying + sign

    def deaths(self, note: Ints) -> Remarks:
        return note, self.first_dying + self.generator.integers(len(DYING), size=len(note))

    def write(self, words: Floats, service: Ints, *remarks: Remarks) -> pa.Array:
        """About `words` of filler in each note, with the remarks at random places."""
        random, lengths = self.generator, (words / WORDS_A_PHRASE).astype(np.int64) + 2
        offsets = offsets_of(lengths)
        phrases = self.filler[random.integers(len(self.filler), size=offsets[-1], dtype=np.int32)]
        if self.rare:  # too many for the table, and most occur once or never
            place = random.integers(len(phrases), size=int(RARE * len(phrases)))
            phrases[place] = self.first_rare + random.pareto(1, len(place)) * self.first_rare % self.rare
        place = np.flatnonzero(random.random(len(phrases), np.float32) < JARGON)
        note = np.repeat(np.arange(len(lengths)), np.diff(np.searchsorted(place, offsets)))
        topic = service[note] * SECTIONS + (place - offsets[note]) * SECTIONS // lengths[note]
        phrases[place] = self.first_jargon + topic
        if remarks:
            note, phrase = (np.concatenate(of) for of in zip(*remarks, strict=True))
            phrases = np.insert(phrases, offsets[note] + random.integers(lengths[note]), phrase)
            offsets = offsets_of(lengths + np.bincount(note, minlength=len(lengths)))
        stops = random.random(len(phrases), np.float32) < STOPS
        stops[offsets[1:] - 1] = True
        text = self.phrases.take(phrases + stops * np.int32(self.first_stopped))
        return pc.binary_join(pa.ListArray.from_arrays(offsets.astype(np.int32), text), " ")
