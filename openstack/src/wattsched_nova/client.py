"""One JSON call to a wattsched server, within a deadline.

Only the standard library's client works under both eventlet and native threads. Each call opens
its own connection and reads its credentials afresh, so nothing is shared across Nova's fork, and
renewed files count at once.
"""

import http.client
import ipaddress
import json
import queue
import ssl
import threading
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from wattsched_nova.conf import CONF

MAX_REPLY_BYTES = 16 << 20


class CallError(Exception):
    """The server cannot be asked, or its answer is of no use. Never holds a credential."""


def post(url: str, message: dict[str, Any]) -> Any:
    """Returns the server's reply, or raises within ``[wattsched] timeout``.

    A socket's timeout covers neither a name look-up nor a reply that trickles in, so the call
    runs in a thread that can be left behind.
    """
    timeout = CONF.wattsched.timeout
    outcome: queue.Queue[Any] = queue.Queue()

    def call() -> None:
        try:
            outcome.put(_exchange(url, message, timeout))
        except Exception as error:  # noqa: BLE001 - raised again below
            outcome.put(error)

    threading.Thread(target=call, name="wattsched", daemon=True).start()
    try:
        reply = outcome.get(timeout=timeout)
    except queue.Empty:
        raise CallError(f"no answer within {timeout} s") from None
    if isinstance(reply, Exception):
        raise reply
    return reply


def _exchange(url: str, message: dict[str, Any], timeout: float) -> Any:
    parts = urlsplit(url)
    headers = {"Content-Type": "application/json"}
    if CONF.wattsched.token_file:
        if parts.scheme != "https" and not _is_loopback(parts.hostname or ""):
            raise CallError("a token is sent only over https, or to this host")
        headers["Authorization"] = f"Bearer {_token(Path(CONF.wattsched.token_file))}"
    connection = (
        http.client.HTTPSConnection(parts.netloc, timeout=timeout, context=_tls())
        if parts.scheme == "https"
        else http.client.HTTPConnection(parts.netloc, timeout=timeout)
    )
    try:
        connection.request("POST", parts.path, json.dumps(message).encode(), headers)
        response = connection.getresponse()
        body = response.read(MAX_REPLY_BYTES)
    finally:
        connection.close()
    if response.status != http.client.OK:
        raise CallError(f"HTTP {response.status}: {body[:300].decode(errors='replace')!r}")
    return json.loads(body)


def _token(file: Path) -> str:
    words = file.read_text(encoding="utf-8-sig", errors="replace").split()
    # http.client would refuse a bad token too, but with the token in its message.
    if not words or not (words[0].isascii() and words[0].isprintable()):
        raise CallError(f"{file} does not begin with a token")
    return words[0]


def _tls() -> ssl.SSLContext:
    options = CONF.wattsched
    try:
        context = ssl.create_default_context(cafile=options.cafile)
        if options.certfile:
            # With a password given, OpenSSL never stops to ask for one.
            context.load_cert_chain(options.certfile, options.keyfile, password="")
    except OSError as error:
        raise CallError(f"cannot load cafile, certfile or keyfile: {error}") from error
    return context


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
