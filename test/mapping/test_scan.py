import math

import pytest

from whynot import Scan
from whynot.errors import InvalidInputError


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("pose", (math.nan, 0, 0)),
        ("angles", [0.0, 0.1]),
        ("angles", [math.inf]),
        ("ranges", ["far"]),
        ("range_min", 6.0),
        ("height_m", "a"),
        ("height_m", math.nan),
        ("sensor", [1]),
    ],
)
def test_scan_with_invalid_argument_raises(name, value):
    with pytest.raises(InvalidInputError, match=name):
        Scan(**{"pose": (0, 0, 0), "angles": [0.0], "ranges": [1.0], "range_max": 5.0, name: value})
