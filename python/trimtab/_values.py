"""Values of other libraries, which the native half does not know."""

import sys
from typing import Any


def simplify(value: Any, is_key: bool) -> Any:
    """The same value in built-in types, or else `value` itself. A key must stay equal."""
    if numpy := sys.modules.get("numpy"):
        if isinstance(value, numpy.datetime64 | numpy.timedelta64):
            # At nanoseconds, `item` gives a bare count.
            if not isinstance(value.item(), int):
                return value.item()
            is_instant = isinstance(value, numpy.datetime64)
            nanoseconds = value.astype("M8[ns]" if is_instant else "m8[ns]").item()
            return with_nanoseconds("naive datetime" if is_instant else "timedelta", nanoseconds)
        if isinstance(value, numpy.generic):
            return value if isinstance(item := value.item(), numpy.generic) else item
        if isinstance(value, numpy.ndarray) and not is_key:
            return list(value) if value.ndim else value[()]
    if is_key:
        return value
    if (pandas := sys.modules.get("pandas")) and value is pandas.NA:
        return None
    if hasattr(type(value), "__dataclass_fields__"):
        import dataclasses

        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if hasattr(value, "_asdict"):
        return value._asdict()
    if type(value).__module__ == "trimtab" and type(value).__name__ == "Values":
        return list(value)
    return value


def add(total: Any, more: Any) -> Any:
    """`+`, but a sum of decimals is never rounded."""
    if type(total) is dict:
        raise TypeError("whole rows cannot be added; pick a column with group_by(key, values=...)")
    decimal = sys.modules.get("decimal")
    if decimal and isinstance(total, decimal.Decimal) | isinstance(more, decimal.Decimal):
        with decimal.localcontext() as context:
            context.prec = decimal.MAX_PREC
            return total + more
    return total + more


def with_nanoseconds(kind: str, nanoseconds: int) -> Any:
    """A time that `datetime` would round."""
    unfit = f"a {kind} has nanoseconds, which Python's own types cannot hold"
    if kind == "time":
        raise ValueError(unfit)
    try:
        import pandas
    except ImportError:
        raise ValueError(f"{unfit}; install pandas") from None
    if kind == "timedelta":
        return pandas.Timedelta(nanoseconds, unit="ns")
    return pandas.Timestamp(nanoseconds, tz="UTC" if kind == "aware datetime" else None)
