"""Figures as people read them."""


def _scaled(value: float, step: int, units: tuple[str, ...]) -> str:
    index = 0
    while abs(value) >= 999.5 and index < len(units) - 1:
        value /= step
        index += 1
    digits = 0 if abs(value) >= 99.95 or (index == 0 and value == int(value)) else 1 if abs(value) >= 9.995 else 2
    return f"{value:.{digits}f} {units[index]}"


def format_time(ns: float | None) -> str:
    return "–" if ns is None else _scaled(ns, 1000, ("ns", "µs", "ms", "s"))


def format_bytes(count: float | None) -> str:
    return "–" if count is None else _scaled(count, 1024, ("B", "KiB", "MiB", "GiB"))


def format_change(change: float | None) -> str:
    if change is None:
        return "–"
    text = f"{abs(change):.1%}"
    return text if text == "0.0%" else ("+" if change > 0 else "−") + text


def format_interval(interval: tuple[float, float] | None) -> str:
    return "–" if interval is None else f"{format_change(interval[0])} to {format_change(interval[1])}"
