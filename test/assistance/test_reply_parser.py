from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from whynot.assistance.reply_parser import (
    EXAMPLE_REPLIES,
    DirectionRef,
    OptionRef,
    OrdinalRef,
    ParsedReply,
    ReplyParseError,
    SubgoalIdRef,
    parse_reply,
)
from whynot.explaining.descriptions import format_ordinal
from whynot.mapping.passages import Passage

EXPECTED_REPLIES = {
    "3": ParsedReply(SubgoalIdRef((3,))),
    "Subgoal 3": ParsedReply(SubgoalIdRef((3,))),
    "subgoal3": ParsedReply(SubgoalIdRef((3,))),
    "go to sub-goal #12 please": ParsedReply(SubgoalIdRef((12,))),
    "I think it's through number three": ParsedReply(SubgoalIdRef((3,))),
    "3 or seventeen": ParsedReply(SubgoalIdRef((3, 17))),
    "not 3": ParsedReply(SubgoalIdRef((3,)), is_negated=True),
    "it's not 3": ParsedReply(SubgoalIdRef((3,)), is_negated=True),
    "don\N{RIGHT SINGLE QUOTATION MARK}t go left": ParsedReply(DirectionRef("left"), is_negated=True),
    "neither 3 nor 5": ParsedReply(SubgoalIdRef((3, 5)), is_negated=True),
    "neither": ParsedReply(OptionRef((0, 1)), is_negated=True),
    "the second one": ParsedReply(OptionRef((1,))),
    "the latter": ParsedReply(OptionRef((-1,))),
    "take the second opening on your right": ParsedReply(OrdinalRef("right", 1)),
    "2nd left": ParsedReply(OrdinalRef("left", 1)),
    "take the next door on the left": ParsedReply(OrdinalRef("left", 0, Passage.DOOR)),
    "the last turning to your right": ParsedReply(OrdinalRef("right", -1)),
    "the door on your left": ParsedReply(DirectionRef("left", passage=Passage.DOOR)),
    "the second open area behind you": ParsedReply(OrdinalRef("behind", 1, Passage.OPEN_AREA)),
    "the corridor straight ahead (Subgoal 7)": ParsedReply(SubgoalIdRef((7,))),
    "straight on": ParsedReply(DirectionRef("ahead")),
    "turn around": ParsedReply(DirectionRef("behind")),
    "turn left and go 10 metres": ParsedReply(DirectionRef("left", 10)),
    "turn right, then go straight for about ten meters": ParsedReply(DirectionRef("right", 10)),
    "go straight 2.5m": ParsedReply(DirectionRef("ahead", 2.5)),
    "go back 2,5 m": ParsedReply(DirectionRef("behind", 2.5)),
    "go 10 metres to your left": ParsedReply(DirectionRef("left", 10)),
    "go .5 m straight": ParsedReply(DirectionRef("ahead", 0.5)),
    "go back 1,000 m": ParsedReply(DirectionRef("behind", 1000)),
    "keep going": ParsedReply(DirectionRef("ahead")),
    "option 2": ParsedReply(OptionRef((1,))),
    "the third opening on my left (Subgoal 2)": ParsedReply(SubgoalIdRef((2,))),
    "I don't know": ParsedReply(None),
    "sorry, no idea": ParsedReply(None),
}


@pytest.mark.parametrize("text", EXPECTED_REPLIES)
def test_parse_reply_ignores_case_punctuation_and_whitespace(text):
    for variant in (text, text.upper(), f'  "{text.capitalize()}!"\r\n', f"\ufeff{text}...", text.replace(" ", " \t ")):
        assert parse_reply(variant) == EXPECTED_REPLIES[text], variant


@pytest.mark.parametrize(
    "text",
    [
        *("", "?", "yes", "no", "left or right", "not", "not not 3", "3 5", "3.5", "-3", "left 10 feet", "3 not 5"),
        *("one", "the second one, right?", "don't, go left", "!2", "!= 2", "2 \N{THUMBS DOWN SIGN}"),
    ],
)
def test_parse_reply_ambiguous_text_raises_with_examples(text):
    with pytest.raises(ReplyParseError) as error:
        parse_reply(text)
    assert EXAMPLE_REPLIES in str(error.value)


def test_parse_reply_first_person_side_raises():
    with pytest.raises(ReplyParseError, match='"your left"'):
        parse_reply("the door on my left")


@pytest.mark.parametrize(
    "text", ["3 or " * 1_000_000, "\N{CIRCLED NUMBER FIFTY}" * 200], ids=["raw_length", "normalized_length"]
)
def test_parse_reply_too_long_raises(text):
    with pytest.raises(ReplyParseError, match="200"):
        parse_reply(text)


@given(st.integers(0, 200))
def test_format_ordinal_round_trips_through_parser(rank):
    assert parse_reply(f"the {format_ordinal(rank)} opening behind you").reference == OrdinalRef("behind", rank)


@given(st.text() | st.lists(st.sampled_from(" ".join(EXPECTED_REPLIES).split())).map(" ".join))
def test_parse_reply_arbitrary_text_raises_only_parse_error(text):
    with suppress(ReplyParseError):
        assert isinstance(parse_reply(text), ParsedReply)
