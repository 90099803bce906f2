"""Finding words in a million texts at once, in any letter case and with or without accents."""

import re
import unicodedata
from functools import cache, lru_cache
from itertools import groupby

import numpy as np

from cbir.arrays import Bytes, Ints, Mask, mask_of

_BREAK = "\x1f"  # Stands around a character that is a word by itself.
_ACCENTS = dict.fromkeys(range(0x300, 0x370))
_PLAIN_LETTERS = str.maketrans(dict(zip("øłđðħı", "olddhi", strict=True)) | {"æ": "ae", "œ": "oe"})
_UNSPACED_SCRIPTS = ("THAI", "LAO", "KHMER", "MYANMAR", "TIBETAN")
_BLOCK = 1 << 18
_LOWER = np.frombuffer(bytes(range(256)).lower(), np.uint8)
_LETTER, _DIGIT = 1, 2
_CLASSES = np.array(
    [_LETTER if byte > 127 or chr(byte).isalpha() else _DIGIT * chr(byte).isdigit() for byte in range(256)],
    np.uint8,
)


class Texts:
    """T texts, made from their UTF-8 with a NUL after each. Every search gives a (T,) mask."""

    def __init__(self, encoded: Bytes) -> None:
        # ASCII is searched where it lies, in both cases, which takes less time than copying it.
        is_ascii = encoded.max(initial=0) < 128
        self._bytes = encoded if is_ascii else np.frombuffer(_folded(encoded.tobytes()), np.uint8)
        self._ends = self._find(0)
        self._frequencies = np.bincount(_LOWER[self._bytes[:: len(self._bytes) // 10_000 + 1]], minlength=256)

    def containing(self, text: str) -> Mask:
        return self._texts_at(self._places(folded(text)))

    def with_word(self, word: bytes) -> Mask:
        """Which hold a word from `words_of`. A digit ends a word of letters, so `beach01` holds `beach`."""
        places = self._places(word)
        # Before the first byte comes the last, which is a NUL.
        for edge, beside in (word[0], -1), (word[-1], len(word)):
            places = places[_CLASSES[self._bytes[places + beside]] != _CLASSES[edge]]
        return self._texts_at(places)

    def _places(self, needle: bytes) -> Ints:
        """Where some bytes start. Only the rarest of them is looked for everywhere."""
        rarest, *others = sorted(range(len(needle)), key=lambda at: self._frequencies[needle[at]])
        places = self._find(needle[rarest]) - rarest
        places = places[(places >= 0) & (places < len(self._bytes) - len(needle))]
        for at in others:
            places = places[_LOWER.take(self._bytes[at:].take(places)) == needle[at]]
        return places

    def _find(self, byte: int) -> Ints:
        """Where a byte is, in either case. Blocks keep the work in the processor's cache."""
        case = np.uint8(0x20 * bytes([byte]).islower())
        starts = range(0, len(self._bytes) + 1, _BLOCK)
        return np.concatenate(
            [at + np.flatnonzero(self._bytes[at : at + _BLOCK] | case == byte) for at in starts]
        )

    def _texts_at(self, places: Ints) -> Mask:
        return mask_of(self._ends.searchsorted(places), len(self._ends))


def words_of(text: str) -> list[bytes]:
    """The folded words of what a user typed."""
    runs = groupby(unicodedata.normalize("NFKC", text), _is_in_word)
    words = (folded("".join(run)).strip(_BREAK.encode()) for is_word, run in runs if is_word)
    return list(dict.fromkeys(filter(None, words)))


def folded(text: str) -> bytes:
    """UTF-8 in lower case, without accents."""
    return _folded(text.encode(errors="surrogatepass"))


def _folded(encoded: bytes) -> bytes:
    if encoded.isascii():
        return encoded.lower()
    pieces = re.split(rb"([\x80-\xff][\x80-\xff]*)", encoded.lower())  # Twice as quick as with a `+`.
    pieces[1::2] = map(_folded_run, pieces[1::2])
    return b"".join(pieces)


@lru_cache(1 << 16)
def _folded_run(run: bytes) -> bytes:
    """Fold a run of characters outside ASCII."""
    text = unicodedata.normalize("NFKD", run.decode(errors="replace")).casefold().translate(_ACCENTS)
    return "".join(map(_spaced, unicodedata.normalize("NFC", text).translate(_PLAIN_LETTERS))).encode()


@cache
def _spaced(character: str) -> str:
    """A character, set apart if it is a symbol or punctuation, or if its script puts no spaces between words."""
    is_joined = character.isascii() or (
        unicodedata.category(character)[0] in "LMN"
        and unicodedata.east_asian_width(character) != "W"
        and not unicodedata.name(character, "").startswith(_UNSPACED_SCRIPTS)
    )
    return character if is_joined else f"{_BREAK}{character}{_BREAK}"


def _is_in_word(character: str) -> bool:
    category = unicodedata.category(character)
    return category[0] in "LMN" or category == "So"  # Emoji are words.
