from .tax import with_tax


def total(prices: list[int]) -> int:
    return with_tax(sum(prices))
