"""Text that a spreadsheet would run as a formula, made safe on the way out and restored on the way in."""

_TRIGGERS = ("=", "+", "-", "@", "＝", "＋", "－", "＠", "'")


def protect(text: str) -> str:
    return f"'{text}" if text[:1].isspace() or text.startswith(_TRIGGERS) else text


def restore(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and protect(cell[1:]) == cell else cell
