# Chooses between eventlet and native threads, so it comes before everything else.
import nova.tests.functional  # noqa: F401
