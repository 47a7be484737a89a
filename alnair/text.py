"""Text from the system, made fit to send."""


def as_utf8(text: str) -> str:
    """Escape what a file name or a command line may hold and a protobuf string may not."""
    return text.encode(errors="backslashreplace").decode()
