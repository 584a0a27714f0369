"""Splits text into stemmed terms for ranking, and lists stop words and common terms."""

import re
from functools import cache, lru_cache

from workbench.core.text import may_contain_cjk

_IDEOGRAPHS = "\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
# These two are compiled on first use, because compiling the ranges takes longer than ranking the skills.
_NON_IDEOGRAPH_WORD_REGEX = rf"[^\W_{_IDEOGRAPHS}]{{2,}}"
_IDEOGRAPH_BIGRAM_REGEX = rf"(?=([{_IDEOGRAPHS}]{{2}}))"  # these scripts put no spaces between words
_WORD_REGEX = r"[^\W_]{2,}"
_SUFFIX_PATTERN = re.compile(
    r"(?<=\w{3})(?:[iy][sz](?:ation|ing|ed|e)|ation|ability|ility|ment|ing|ion|able|ate|ed|er|or|ly)$"
)

_STOP_WORD_TEXT = """
about above across after again against all already also always am an and another any anything are aren around as at
back be because been before being below best better between both but by can cannot could did didn do does doesn doing
don done down during each either else etc even ever every everything far few for from get give go going good got great
had has have having he hello help her here hey hi him his how however if in including inside instead into is isn it its
just know let like ll many may maybe me might mine more most much must my need never next no none nor not nothing now
of off ok okay on once one only onto or other our out outside over own per please rather re really same say see she
should since so some someone something still such sure take tell than thank that the their them then there these they
thing think this those though three through to too try two under unless until up upon us use used using ve very via
want was way we well were what whatever when whenever where whether which while who whole whose why will with within
without won would yes yet you your
"""

# Words that are common in programming requests. One of them alone does not select a skill.
_COMMON_WORD_TEXT = """
action add agent answer api app application apply approach argument array ask avoid bad base behavior behaviour big
block body branch break broken bug build button call case change check choose class clean clear click client close
code command comment common complete component condition config configuration constant content context continue
convert copy correct count create current custom data date day default define delete describe detail dev developer
development different directory display doc document easy edit empty end ensure entry environment error event example
exist expect explain fail fast feature field file fill find finish first fix flag flow folder follow form format full
function generate guide handle header high id implement import improve include information input insert install issue
item job js json keep key language large last later layer leave left level library limit line link list load local log
logic long look loop low main make manage md mean memory merge message method miss mode model modify module move
multiple name new note number object old open option order output package page parse part pass path pattern people
place plan point print problem process produce program project prompt provide pull put py python question quick
read reader readme real reference remove replace repo repository report request require response rest result return
right role root row rule run safe save screen script search section select send server service session set setting
short show simple single size skip slow small sort source specific split src start state status step stop store string
structure style suite support system table task test text time tool top total ts turn txt type understand update user
value variable version view wait warning web word work workflow write wrong year
"""


@lru_cache(maxsize=65_536)
def _stem_word(word: str) -> str:
    """Return an approximate stem of `word`: `debugging` and `debugger` both become `debug`."""
    if word.endswith("ies"):
        word = f"{word[:-3]}y"
    elif len(word) > 3 and word[-2] not in "sui":
        word = word.removesuffix("s")
    word = _SUFFIX_PATTERN.sub("", _SUFFIX_PATTERN.sub("", word))
    word = word.removesuffix("e") if len(word) > 3 else word
    return word[:-1] if len(word) > 3 and word[-1] == word[-2] else word


_STOP_WORDS = frozenset(form for word in _STOP_WORD_TEXT.split() for form in (word, f"{word}s"))


@cache
def get_common_terms() -> frozenset[str]:
    return frozenset(map(_stem_word, _COMMON_WORD_TEXT.split()))


def extract_terms(text: str) -> list[str]:
    """Return the stemmed terms of `text` in order, so that adjacent terms can form bigrams."""
    lowered = text.casefold()
    is_cjk = may_contain_cjk(lowered)
    words = re.findall(_NON_IDEOGRAPH_WORD_REGEX if is_cjk else _WORD_REGEX, lowered)
    terms = [_stem_word(word) for word in words if word not in _STOP_WORDS and not word.isdigit()]
    return terms + re.findall(_IDEOGRAPH_BIGRAM_REGEX, lowered) if is_cjk else terms
