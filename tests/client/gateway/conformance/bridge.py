"""`bridge.py PORT COMMAND...` serves a stdio MCP server over HTTP on loopback, one process to a session."""

import asyncio
import os
import sys
from contextlib import suppress

import anyio
import mcp
import uvicorn
from mcp import types
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp.server.transport_security import TransportSecuritySettings
from mcp.shared.message import ServerMessageMetadata, SessionMessage

COMMAND = mcp.StdioServerParameters(command=sys.argv[2], args=sys.argv[3:], env=dict(os.environ))


class Bridge:
    """Stands where the SDK expects a server."""

    def create_initialization_options(self):
        return None

    async def run(self, from_client, to_client, _options, **_):
        open_ids = []

        async def upwards(to_server):
            async for each in from_client:
                if isinstance(each.message.root, types.JSONRPCRequest):
                    open_ids.append(each.message.root.id)
                await to_server.send(SessionMessage(each.message))

        async def downwards(from_server):
            async for each in from_server:
                if isinstance(each.message.root, types.JSONRPCResponse | types.JSONRPCError):
                    open_ids.remove(each.message.root.id)
                # Stdio does not say which request a message belongs to, and HTTP needs a stream for it.
                about = ServerMessageMetadata(related_request_id=open_ids[-1]) if open_ids else None
                await to_client.send(SessionMessage(each.message, about))

        async with mcp.stdio_client(COMMAND) as (from_server, to_server), asyncio.TaskGroup() as tasks:
            replies = tasks.create_task(downwards(from_server))
            # That is how the SDK ends a session that its client closes.
            with suppress(anyio.ClosedResourceError):
                await upwards(to_server)
            replies.cancel()


async def main():
    local = TransportSecuritySettings(allowed_hosts=["127.0.0.1:*"], allowed_origins=["http://127.0.0.1:*"])
    sessions = StreamableHTTPSessionManager(Bridge(), security_settings=local)
    options = {"interface": "asgi3", "lifespan": "off", "ws": "none", "timeout_graceful_shutdown": 1}
    config = uvicorn.Config(
        sessions.handle_request, "127.0.0.1", int(sys.argv[1]), log_level="error", **options
    )
    async with sessions.run():
        await uvicorn.Server(config).serve()


asyncio.run(main())
