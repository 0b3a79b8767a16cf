"""Which server to ask, and when to ask none."""

import threading
import time
from collections.abc import Callable
from typing import Optional

from oslo_log import log

from wattsched_nova.conf import CONF

LOG = log.getLogger(__name__)

FIRST_BACKOFF = 1.0


class Failover:
    """Keeps to one server, so that reservations stay in one place, and moves on when it fails.

    Once all have failed in a row, scheduling passes go on without them, apart from a single
    trial after each pause.
    """

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._lock = threading.Lock()
        self._current = 0
        self._failures = 0
        self._pause = 0.0
        self._resume_at = 0.0
        self._on_trial = False

    def server(self) -> Optional[str]:
        """The URL to call now, if any."""
        servers: list[str] = CONF.wattsched.servers
        if not servers:
            return None
        with self._lock:
            if self._pause:
                if self._clock() < self._resume_at:
                    return None
                # This pass is the trial; those beside it do not wait with it.
                self._resume_at = self._clock() + CONF.wattsched.timeout
                self._on_trial = True
            return servers[self._current % len(servers)]

    def succeeded(self, server: str) -> None:
        with self._lock:
            failures, self._failures, self._pause = self._failures, 0, 0.0
        if failures:
            LOG.info("wattsched at %s answers; hosts are weighed by energy again", server)

    def failed(self, server: str, error: Exception) -> None:
        servers: list[str] = CONF.wattsched.servers
        with self._lock:
            # Passes that were under way together count as one failure.
            moved_on = server != servers[self._current % len(servers)]
            if moved_on or (self._pause and not self._on_trial):
                return
            self._on_trial = False
            self._current += 1
            self._failures += 1
            first = self._failures == 1
            if self._failures >= len(servers):
                self._pause = min(2 * self._pause or FIRST_BACKOFF, CONF.wattsched.max_backoff)
                self._resume_at = self._clock() + self._pause
        (LOG.warning if first else LOG.debug)(
            "wattsched at %s failed (%s: %s); scheduling without regard to energy until it answers",
            server,
            type(error).__name__,
            error,
        )
