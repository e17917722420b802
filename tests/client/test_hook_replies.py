from io import BytesIO

import pytest

from hitl_client._commands.hook.replies import read_reply
from hitl_client.connection import NoReply

COUNTED = b"HTTP/1.1 429 Too Many\r\nretry-AFTER: 7\r\nContent-Length: 8\r\n\r\n{\r\n\r\n  }"
CHUNKS = b"3;x=y\r\n{\r\n\r\n5\r\n\r\n  }\r\n0\r\n"
CHUNKED = b"HTTP/1.1 429\r\nRetry-After:7\r\nTransfer-Encoding: Chunked\r\n\r\n" + CHUNKS
UNTIL_CLOSED = b"HTTP/1.0 429 Too Many\nRetry-After: 7\n\n{\r\n\r\n  }"


@pytest.mark.parametrize(
    "reply", [COUNTED, CHUNKED, UNTIL_CLOSED, b"HTTP/1.1 100 Continue\r\n\r\n" + COUNTED]
)
def test_each_way_that_a_proxy_may_send_a_reply_reads_the_same(reply):
    assert tuple(read_reply(BytesIO(reply))) == (429, "7", b"{\r\n\r\n  }")


def test_a_reply_that_is_cut_off_anywhere_or_is_not_http_counts_as_none():
    cut = [reply[:length] for reply in (COUNTED, CHUNKED) for length in range(len(reply))]
    for broken in [*cut, b"-ERR 200\r\n\r\n", b"HTTP/1.1 OK\r\n\r\n"]:
        with pytest.raises(NoReply):
            read_reply(BytesIO(broken))
