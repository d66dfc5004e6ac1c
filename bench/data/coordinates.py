"""Recognize a latitude and a longitude as a pair of coordinates."""

import re

import pandas as pd

_LATITUDE_NAME = re.compile(r"latitude|latitud|lat")
_LONGITUDE_NAME = re.compile(r"longitude|longitud|long|lng|lon")
_MAX_PAIR_COUNT = 3
_MAX_INVALID_FRACTION = 0.01


def find_coordinate_pairs(features: pd.DataFrame) -> dict[str, str]:
    """Return the longitude's name for each latitude. The rest of their names must be equal."""

    def find_columns(pattern: re.Pattern[str], limit: float) -> dict[tuple[str, str], str]:
        return {
            (match.string[: match.start()], match.string[match.end() :]): name
            for name in features
            for match in pattern.finditer(name.lower())
            if features[name].dtype == float
            and (features[name].abs() > limit).mean() < _MAX_INVALID_FRACTION
        }

    latitudes, longitudes = find_columns(_LATITUDE_NAME, 90), find_columns(_LONGITUDE_NAME, 360)
    pairs = [(name, longitudes[key]) for key, name in latitudes.items() if key in longitudes]
    return dict(pairs[:_MAX_PAIR_COUNT])
