import socket

import httpx
import pytest

from hitl_console.base import limits


@pytest.mark.databases("sqlite")
def test_a_body_over_the_limit_is_refused_by_name_before_it_is_read(bare_stack):
    bare_stack.start_web()
    with socket.create_connection(("127.0.0.1", bare_stack.port), timeout=60) as connection:
        connection.sendall(
            b"POST /api/v1/runs HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Length: 9000000000\r\n\r\n"
        )
        assert connection.recv(1000).startswith(b"HTTP/1.1 413")

    over, url = b"x" * (limits.BODY_BYTES + 1), f"{bare_stack.url}/api/v1/runs"
    for content in (over, iter([over, over])):
        reply = httpx.post(url, content=content, timeout=60)
        assert (reply.status_code, reply.json()["code"]) == (413, "body_too_large")
    assert httpx.post(url, content=over[1:], timeout=60).status_code == 401
