"""An ASGI app under uvicorn on loopback, for streams and browsers."""

import socket
import threading
from contextlib import contextmanager

import uvicorn


@contextmanager
def listening(app):
    """Gives the address and the server. The socket listens at once, so no caller has to wait for it."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = uvicorn.Server(uvicorn.Config(app, log_config=None, timeout_graceful_shutdown=2))
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}", server
        finally:
            server.should_exit = True
            thread.join()
