"""A ClassAd in a message."""

from msgspec import Struct

from fallow.classad import ClassAd, Expression, parse, unparse


class PackedAd(Struct, frozen=True, array_like=True):
    values: dict[str, bool | int | float | str]
    expressions: dict[str, str]


def pack(ad: ClassAd) -> PackedAd:
    packed = PackedAd({}, {})
    for name, value in ad.items():
        if isinstance(value, bool | int | float | str):
            packed.values[name] = value
        else:
            packed.expressions[name] = value.source if isinstance(value, Expression) else unparse(value)
    return packed


def unpack(packed: PackedAd) -> ClassAd:
    ad = ClassAd(packed.values)
    for name, source in packed.expressions.items():
        ad[name] = parse(source)
    return ad
