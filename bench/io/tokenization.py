"""Split text into terms, by rules that ONNX operators and Keras layers can reproduce.

Stored encoders depend on these rules, so changing one needs a new store format.
"""

import re
import string
from itertools import pairwise

DELIMITERS = " \t\n\r\xa0\u3000,;|/.:-_()[]\"'!?’“”«»、。，！？（）،।"
MAX_WORD_LENGTH = 30
SUBSTRING_MARKER = " "
"""The first character of a substring term. No word can start with it."""

_WORD = re.compile(f"[^{re.escape(DELIMITERS)}]+")
# Thai, Lao, Myanmar, Khmer, kana and Han are written without spaces between words.
_UNSPACED_RUN = re.compile(
    "[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uff66-\uff9f]+"
)
_ASCII_LOWERCASE = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)


def extract_terms(text: str) -> list[str]:
    """Return the words of `text`, its pairs of consecutive words, and its substring terms.

    The substring terms are the distinct characters and character pairs of unspaced scripts.
    """
    if text.isascii():
        words, substrings = _WORD.findall(text.lower()), []
    else:
        words = [_fold_case(word) for word in _WORD.findall(text.translate(_ASCII_LOWERCASE))]
        substrings = sorted(
            {
                SUBSTRING_MARKER + run[start : start + length]
                for run in _UNSPACED_RUN.findall(text)
                for start in range(len(run))
                for length in (1, 2)
            }
        )
    return [*words, *map(" ".join, pairwise(words)), *substrings]


def list_spellings(word: str) -> list[str]:
    """Return the strings without ASCII capitals that `extract_terms` converts to `word`."""
    if word.isascii():
        return [word]
    variants = dict.fromkeys([word, *_list_capitalizations(word)])
    return [variant for variant in variants if _fold_case(variant) == word]


def _fold_case(word: str) -> str:
    """Convert an upper-case or title-case `word` to lower case.

    The exported models can convert only ASCII letters, so they look up these few spellings.
    """
    lowercase = word.lower()
    return lowercase if word == lowercase or word in _list_capitalizations(lowercase) else word


def _list_capitalizations(word: str) -> list[str]:
    return [variant.translate(_ASCII_LOWERCASE) for variant in (word.upper(), word.capitalize())]
