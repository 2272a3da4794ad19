"""The cards, with the rates that their makers publish."""

from typing import NamedTuple


class Card(NamedTuple):
    name: str
    flops: float
    """In f32, at the boost clock."""
    bandwidth: float
    has_matrix_cores: bool


CARDS = {
    "navi31": Card("Radeon RX 7900 XTX", 61e12, 960e9, has_matrix_cores=True),
    "navi21": Card("Radeon RX 6800", 16.17e12, 512e9, has_matrix_cores=False),
    "vangogh": Card("Steam Deck's integrated Radeon", 1.6e12, 88e9, has_matrix_cores=False),
}
