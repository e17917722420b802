"""Reading an HTTP reply. Loading http.client for it would take a third of the time that the hook may."""

from collections.abc import Iterator
from io import BufferedIOBase

from ...connection import NoReply, Reply

_LONGEST_LINE = 65536


def read_reply(stream: BufferedIOBase) -> Reply:
    try:
        status, headers = _head(stream)
        while status < 200:
            status, headers = _head(stream)
        if headers.get("transfer-encoding", "").lower() == "chunked":
            body = b"".join(_chunks(stream))
        elif "content-length" in headers:
            body = _exactly(stream, int(headers["content-length"]))
        else:
            body = stream.read()
    except ValueError as error:
        raise NoReply from error
    return Reply(status, headers.get("retry-after", ""), body)


def _head(stream: BufferedIOBase) -> tuple[int, dict[str, str]]:
    version, status, *_ = _line(stream).split()
    if not version.startswith("HTTP/1."):
        raise ValueError("This is not HTTP.")
    fields = (line.partition(":") for line in iter(lambda: _line(stream), ""))
    return int(status), {name.lower(): value.strip() for name, _, value in fields}


def _chunks(stream: BufferedIOBase) -> Iterator[bytes]:
    while size := int(_line(stream).partition(";")[0], 16):
        yield _exactly(stream, size)
        _line(stream)


def _line(stream: BufferedIOBase) -> str:
    if not (line := stream.readline(_LONGEST_LINE)).endswith(b"\n"):
        raise ValueError("The reply was cut off.")
    return line.decode("latin-1").strip()


def _exactly(stream: BufferedIOBase, size: int) -> bytes:
    if len(content := stream.read(size)) != size:
        raise ValueError("The reply was cut off.")
    return content
