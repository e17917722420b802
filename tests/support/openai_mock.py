"""An OpenAI-compatible server on loopback, for Griptape's real driver."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

KEY = "the-right-key"


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.headers["Authorization"] != f"Bearer {KEY}":
            return self._send(
                401, json.dumps({"error": {"message": f"Wrong key: {self.headers['Authorization']}"}})
            )
        self.server.seen.append(body)
        reply = self.server.reply(body["messages"])
        message = {"role": "assistant", "content": reply} if isinstance(reply, str) else _calling(reply)
        usage = {"prompt_tokens": 11, "completion_tokens": 7, "total_tokens": 18}
        if not body.get("stream"):
            return self._send(
                200, json.dumps({"choices": [{"index": 0, "message": message}], "usage": usage})
            )
        chunks = [{"choices": [{"index": 0, "delta": delta}]} for delta in _deltas(message)]
        events = [*map(json.dumps, [*chunks, {"choices": [], "usage": usage}]), "[DONE]"]
        return self._send(200, "".join(f"data: {event}\n\n" for event in events), "text/event-stream")

    def _send(self, status, text, kind="application/json"):
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_):
        pass


def _calling(calls):
    """Every call gets the same id, as some providers do."""
    functions = [{"name": name, "arguments": json.dumps(args)} for name, args in calls]
    return {
        "role": "assistant",
        "tool_calls": [{"id": "same", "type": "function", "function": f} for f in functions],
    }


def _deltas(message):
    for character in message.get("content", ""):
        yield {"content": character}
    for index, call in enumerate(message.get("tool_calls", [])):
        yield {"tool_calls": [{**call, "index": index, "function": {"name": call["function"]["name"]}}]}
        for character in call["function"]["arguments"]:
            yield {"tool_calls": [{"index": index, "function": {"arguments": character}}]}


@contextmanager
def openai_mock(reply):
    """`reply(messages)` gives text, or a list of (function name, arguments). `.seen` has the bodies."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.reply, server.seen, server.url = reply, [], f"http://127.0.0.1:{server.server_port}/v1"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
