"""Parse a person's reply into a subgoal reference. The grammar is small, and any text outside it is rejected."""

import re
import unicodedata
from typing import NamedTuple

from whynot.errors import InvalidInputError
from whynot.explaining.descriptions import ORDINALS
from whynot.mapping.passages import Passage
from whynot.mapping.sides import Side

MAX_REPLY_LENGTH = 200  # In characters.
EXAMPLE_REPLIES = (
    '"Subgoal 3", "take the second opening on your right", "turn left and go 10 metres", "not 3", "I don\'t know"'
)


class ReplyParseError(InvalidInputError):
    """A reply is not understood, or matches no subgoal. The message is for the person: the cause, then examples."""

    def __init__(self, cause: str) -> None:
        super().__init__(f"{cause} Say something like {EXAMPLE_REPLIES}.")


class SubgoalIdRef(NamedTuple):
    """A reference by id, such as "3 or 5"."""

    subgoal_ids: tuple[int, ...]


class OptionRef(NamedTuple):
    """A reference to the question's options, such as "the second one"."""

    option_indices: tuple[int, ...]


class OrdinalRef(NamedTuple):
    """A reference by side and rank, such as "the second door on your right"."""

    side: Side
    rank: int  # From 0 for the nearest; -1 is the farthest.
    passage: Passage = Passage.OPENING


class DirectionRef(NamedTuple):
    """A reference by direction, such as "turn left and go 10 metres"."""

    side: Side
    distance_m: float | None = None
    passage: Passage = Passage.OPENING


SubgoalRef = SubgoalIdRef | OptionRef | OrdinalRef | DirectionRef


class ParsedReply(NamedTuple):
    reference: SubgoalRef | None  # None if the person does not know.
    is_negated: bool = False


_CARDINALS = (
    *("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "eleven", "twelve"),
    *("thirteen", "fourteen", "fifteen", "sixteen", "seventeen", "eighteen", "nineteen", "twenty"),
)
_NUMBERS_BY_WORD = {word: value for value, word in enumerate(_CARDINALS)} | {"thirty": 30, "forty": 40, "fifty": 50}
_RANKS_BY_WORD = {word: rank for rank, word in enumerate(ORDINALS)}
_RANKS_BY_WORD |= {"next": 0, "nearest": 0, "former": 0, "latter": -1, "last": -1}
_SYNONYMS = {"keep going": "ahead", "carry on": "ahead", "u turn": "back", "option 1": "first", "option 2": "second"}
_PASSAGES_BY_NOUN = {
    "door": Passage.DOOR,
    "doorway": Passage.DOOR,
    "corridor": Passage.CORRIDOR,
    "hallway": Passage.CORRIDOR,
    "open area": Passage.OPEN_AREA,
}

# Pattern fragments, which match normalized text.
_SIDE_FRAGMENTS: dict[Side, str] = {
    "left": "(?:(?:on|to) )?(?:(?:your|the) )?left",
    "right": "(?:(?:on|to) )?(?:(?:your|the) )?right",
    "ahead": "straight(?: on| ahead)?|ahead(?: of you)?|forwards?|in front of you",
    "behind": "behind(?: you)?|back(?:wards?)?|a?round",
}
_INTEGER = rf"(?:[0-9]+|{'|'.join(_NUMBERS_BY_WORD)})"
_SUBGOAL_ID = rf"(?:(?:sub ?goals?|number) ?)?{_INTEGER}"
_SIDE = "(?:" + "|".join(f"(?P<{side}>{fragment})" for side, fragment in _SIDE_FRAGMENTS.items()) + ")"
_RANK = rf"(?P<rank>{'|'.join(_RANKS_BY_WORD)}|[1-9][0-9]*(?:st|nd|rd|th))"
_NOUN = f"(?:opening|{'|'.join(_PASSAGES_BY_NOUN)}|turning|turn|exit|way|one|option)"
_VERB = (
    "(?:(?:go|take|try|use|turn|head|drive|keep going|keep|carry on|continue) )?(?:(?:to|towards?|through|via|for) )?"
)
_DISTANCE = rf"(?P<distance>[0-9]*\.[0-9]+|{_INTEGER}) ?(?:m|metres?|meters?)"
_DISTANCE_CLAUSE = f"(?:and )?(?:then )?(?:go |drive )?(?:straight )?(?:on )?(?:for )?(?:about )?{_DISTANCE}"

_FILLER_PATTERN = re.compile(
    r"\b(?:please|thanks|thank you|sorry|ok|okay|just|maybe|probably|i think|its|it is|the goal is)\b"
)
_DONT_KNOW_PATTERN = re.compile(
    "(?:i )?(?:dont|do not) know|(?:i have )?no idea|(?:im |i am )?not sure|dunno|idk|either"
)
_NEGATION_PATTERN = re.compile("(?:not|avoid|dont|do not|never|neither) (.+)")
_ID_LIST_PATTERN = re.compile(rf"{_VERB}({_SUBGOAL_ID}(?: n?or {_SUBGOAL_ID})*)")
_QUOTED_OPTION_PATTERN = re.compile(  # An option repeated in the question's own words.
    rf"{_VERB}(?:straight on|the (?:\w+ )?{_NOUN} (?:on my \w+|behind me|straight ahead)) subgoal ([0-9]+)"
)
_OPTION_PATTERN = re.compile(rf"{_VERB}(?:the )?{_RANK}(?: one| option)?")
_ORDINAL_PATTERN = re.compile(rf"{_VERB}(?:(?:the|your) )?{_RANK} (?:{_NOUN} )?{_SIDE}")
_DIRECTION_PATTERN = re.compile(rf"{_VERB}(?:(?:the )?{_NOUN} )?{_SIDE}(?: {_NOUN})?(?: {_DISTANCE_CLAUSE})?")
_DISTANCE_FIRST_PATTERN = re.compile(f"{_DISTANCE_CLAUSE} {_SIDE}")
# Punctuation that may invert the meaning: "the second one, right?", "don't, go left", "!3".
_AMBIGUOUS_PUNCTUATION_PATTERN = re.compile(r"\w\W*[,.;]\s*right\W*$|\b(?:don.?t|not|never)\s*[,.;!:-]\W*\w|![0-9]")


def parse_reply(text: str) -> ParsedReply:
    """Parse `text`, ignoring case, punctuation and filler words.

    Raises:
        ReplyParseError: The text is too long, ambiguous, or outside the grammar.
    """
    # NFKC can expand one character into many.
    if len(text) > MAX_REPLY_LENGTH or len(unicodedata.normalize("NFKC", text)) > MAX_REPLY_LENGTH:
        raise ReplyParseError(f"That is too long for me: I read at most {MAX_REPLY_LENGTH} characters.")
    has_symbols = any(unicodedata.category(char) in ("Sm", "So") for char in text)
    if has_symbols or _AMBIGUOUS_PUNCTUATION_PATTERN.search(text.casefold()):
        raise ReplyParseError("With those marks I could take that in two ways.")
    normalized_text = _normalize_text(text)
    if _DONT_KNOW_PATTERN.fullmatch(normalized_text):
        return ParsedReply(None)
    if normalized_text == "neither":
        return ParsedReply(OptionRef((0, 1)), is_negated=True)
    if negation := _NEGATION_PATTERN.fullmatch(normalized_text):
        return ParsedReply(_parse_reference(negation[1]), is_negated=True)
    return ParsedReply(_parse_reference(normalized_text))


def _normalize_text(text: str) -> str:
    """Casefold, and strip punctuation and filler words. Numbers retain their signs and decimal points or commas."""
    text = re.sub("['\N{RIGHT SINGLE QUOTATION MARK}]", "", unicodedata.normalize("NFKC", text).casefold())
    text = re.sub(r"(?<=\d),(?=\d{3}\b)", "", text)  # Thousands separators.
    tokens = re.findall(r"(?:(?<!\S)[-.](?=[0-9])|[0-9][.,](?=[0-9])|[^\W_])+", text)
    return " ".join(_FILLER_PATTERN.sub(" ", " ".join(tokens).replace(",", ".")).split())


def _parse_reference(normalized_text: str) -> SubgoalRef:
    text = _SYNONYMS.get(normalized_text, normalized_text)
    if text in ("one", "two"):
        raise ReplyParseError("That could be an option or a subgoal's number.")
    if match := _ID_LIST_PATTERN.fullmatch(text) or _QUOTED_OPTION_PATTERN.fullmatch(text):
        tokens = re.findall(rf"[0-9]+|\b(?:{'|'.join(_NUMBERS_BY_WORD)})\b", match[1])
        return SubgoalIdRef(tuple(int(_parse_number(token)) for token in tokens))
    if (match := _OPTION_PATTERN.fullmatch(text)) and match["rank"] not in ("next", "nearest"):
        return OptionRef((_parse_rank(match["rank"]),))
    passage = next((passage for noun, passage in _PASSAGES_BY_NOUN.items() if noun in text), Passage.OPENING)
    if match := _ORDINAL_PATTERN.fullmatch(text):
        return OrdinalRef(_get_matched_side(match), _parse_rank(match["rank"]), passage)
    if match := _DIRECTION_PATTERN.fullmatch(text) or _DISTANCE_FIRST_PATTERN.fullmatch(text):
        distance_m = _parse_number(match["distance"]) if match["distance"] else None
        return DirectionRef(_get_matched_side(match), distance_m, passage)
    if re.search(r"\b(?:my left|my right|behind me)\b", text):
        raise ReplyParseError('I do not know which way you face: for my own sides, say "your left" or "behind you".')
    raise ReplyParseError("I did not understand that.")


def _parse_number(token: str) -> float:
    return _NUMBERS_BY_WORD[token] if token in _NUMBERS_BY_WORD else float(token)


def _parse_rank(token: str) -> int:
    return _RANKS_BY_WORD[token] if token in _RANKS_BY_WORD else int(token[:-2]) - 1


def _get_matched_side(match: re.Match[str]) -> Side:
    return next(side for side in _SIDE_FRAGMENTS if match[side])
