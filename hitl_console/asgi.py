"""The ASGI application that Daphne serves: pages, the API and WebSockets."""

import atexit
import os
import warnings
from concurrent.futures import ThreadPoolExecutor

from channels.routing import ProtocolTypeRouter
from channels.sessions import CookieMiddleware
from django.core.asgi import get_asgi_application
from django.db import connections

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "hitl_console.settings")
# WhiteNoise reads static files synchronously, which Django warns about. Ours are few and small.
warnings.filterwarnings("ignore", "StreamingHttpResponse must consume synchronous iterators")
_django = get_asgi_application()

# These import models, which needs Django set up.
from hitl_console import redis_checks  # noqa: E402
from hitl_console.api.asgi.long_polls import LongPollHandler  # noqa: E402
from hitl_console.api.asgi.thread_pool import with_threads  # noqa: E402
from hitl_console.audit import keys  # noqa: E402
from hitl_console.base import versions  # noqa: E402
from hitl_console.core import data_keys, restores  # noqa: E402
from hitl_console.core.tracing import process as tracing  # noqa: E402
from hitl_console.web.consumers import PageConsumer  # noqa: E402
from hitl_console.web.middleware import with_back_pressure  # noqa: E402
from hitl_console.web.shop import with_shop_backend  # noqa: E402


def _check_set_up() -> None:
    try:
        versions.watch()
        keys.require()
        restores.notice()
        data_keys.keep_registered()
    finally:
        connections.close_all()
    redis_checks.require_usable()


# In a thread: some servers import this module inside their event loop, where Django refuses to query.
with ThreadPoolExecutor(1) as _thread:
    _thread.submit(_check_set_up).result()
tracing.start()
atexit.register(tracing.stop)

application = ProtocolTypeRouter(
    {
        "http": with_back_pressure(with_shop_backend(with_threads(_django, api=LongPollHandler()))),
        # No AuthMiddlewareStack: it reads the session once, and the consumer must notice a later sign-out.
        "websocket": CookieMiddleware(PageConsumer.as_asgi()),
    }
)
