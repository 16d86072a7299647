"""Text from users, files and models, made fit to show."""


def printable(text: str, keep: str = "") -> str:
    """A space for each control character but those in `keep`, so that no one's text can drive a terminal."""
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() or each in keep else " " for each in text)
