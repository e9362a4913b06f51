"""Useful and wasted CPU time, for people and as data."""

from collections.abc import Iterator

from fallow.cli import words
from fallow.wire.api import Spending
from fallow.wire.jobs import Spent

TITLES = ("USEFUL CPU-H", "WASTED CPU-H", "KWH")
_HOUR, _KWH = 3600, 3_600_000


def _amount(value: float) -> str:
    return f"{max(value, 0.0):,.{2 if value < 10 else 1 if value < 1000 else 0}f}"


def cells(spent: Spent) -> tuple[str, ...]:
    amounts = spent.useful / _HOUR, spent.wasted / _HOUR, (spent.useful_energy + spent.wasted_energy) / _KWH
    return tuple(map(_amount, amounts))


def as_data(spent: Spent) -> dict[str, float]:
    return {
        "useful_cpu_hours": max(spent.useful, 0.0) / _HOUR,
        "wasted_cpu_hours": spent.wasted / _HOUR,
        "useful_kwh": max(spent.useful_energy, 0.0) / _KWH,
        "wasted_kwh": spent.wasted_energy / _KWH,
    }


def sentence(who: str, spent: Spent) -> str:
    useful, wasted, energy = cells(spent)
    share = f" ({spent.wasted / (spent.useful + spent.wasted):.0%})" if spent.wasted > 0 else ""
    if spent.useful + spent.wasted < _HOUR:
        return f"{who}: {words.span(spent.useful)} of useful CPU time and {words.span(spent.wasted)} wasted."
    return (
        f"{who}: {useful} useful CPU hours and {wasted} wasted{share}; "
        f"about {energy} kWh, of which {_amount(spent.wasted_energy / _KWH)} wasted."
    )


def of_pool(spending: Spending) -> Spent:
    return sum(spending.users.values(), Spent())


def _accounts(spending: Spending) -> Iterator[tuple[str, str, Spent]]:
    for kind, accounts in (("user", spending.users), ("machine", spending.machines)):
        yield from ((kind, name, spent) for name, spent in sorted(accounts.items()))
    yield "pool", "", of_pool(spending)


def print_accounts(spending: Spending, *, as_json: bool) -> None:
    if as_json:
        words.print_json({"kind": kind, "name": name, **as_data(spent)} for kind, name, spent in _accounts(spending))
    else:
        rows = (
            (kind, name, *cells(spent), _amount(spent.wasted_energy / _KWH))
            for kind, name, spent in _accounts(spending)
        )
        words.print_table(("", "NAME", *TITLES, "WASTED KWH"), rows)
