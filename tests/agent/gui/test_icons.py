"""The icons at the size of a small panel."""

import itertools

import pytest
from PySide6.QtGui import QColor, QImage

from agent.local.messages import Mood
from tests.agent.gui.desktop import ICONS, colour_of

NAMES = [*(mood.value.replace(" ", "-") for mood in Mood), "no-agent"]


def silhouette(name):
    image = QImage(str(ICONS / f"{name}.svg"))
    assert image.width() == image.height() == 16
    return {(x, y) for x in range(16) for y in range(16) if image.pixelColor(x, y).alpha() > 127}


def luminance(colour):
    """As WCAG defines it."""
    red, green, blue = (((part + 0.055) / 1.055) ** 2.4 for part in QColor(colour).getRgbF()[:3])
    return 0.2126 * red + 0.7152 * green + 0.0722 * blue


def test_no_two_have_nearly_the_same_shape_or_the_same_colour():
    for one, other in itertools.combinations(NAMES, 2):
        assert len(silhouette(one) ^ silhouette(other)) >= 40, (one, other)
        assert colour_of(one) != colour_of(other)


@pytest.mark.parametrize("panel", ["#fafafa", "#2b2b2b"])
def test_each_stands_out_on_a_light_panel_and_a_dark_one(panel):
    for name in NAMES:
        darker, lighter = sorted([luminance(panel), luminance(colour_of(name))])
        assert (lighter + 0.05) / (darker + 0.05) >= 3, name
