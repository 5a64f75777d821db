def with_tax(cents: int) -> int:
    return cents * 5 // 4
