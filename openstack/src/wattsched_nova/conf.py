"""The ``[wattsched]`` section of nova.conf. Importing this module registers it."""

from oslo_config import cfg, types

GROUP = cfg.OptGroup("wattsched", title="Energy-aware scheduling")

OPTIONS = [
    cfg.ListOpt(
        "servers",
        item_type=types.URI(schemes=["http", "https"]),
        default=["http://127.0.0.1:7420"],
        help="The server's URL, or those of its replicas. The weigher keeps to one until it fails.",
    ),
    cfg.FloatOpt(
        "weight_multiplier",
        default=10.0,
        min=0.0,
        help="How much energy counts. The best host leads the others by at least half of this, "
        "and Nova's RAM, CPU, disk and I/O weighers can make up 1 each. 0 turns the weigher off. "
        "An aggregate's wattsched_weight_multiplier property overrides it for its hosts.",
    ),
    cfg.FloatOpt(
        "timeout",
        default=1.0,
        min=0.01,
        max=30.0,
        help="Seconds to wait for scores, from looking up the server's name to the last byte.",
    ),
    cfg.FloatOpt(
        "max_backoff",
        default=60.0,
        min=0.0,
        help="After a failure the server is left alone for a second, and for twice as long after "
        "each further one, up to this many seconds.",
    ),
    cfg.StrOpt(
        "token_file",
        help="A file whose first line is a token with the score role. It is read for each call.",
    ),
    cfg.StrOpt(
        "cafile",
        help="The certificate authority of the server. By default, those that the system trusts.",
    ),
    cfg.StrOpt("certfile", help="A client certificate with the score role, instead of a token."),
    cfg.StrOpt("keyfile", help="The key of certfile, unless that file holds it too."),
]

CONF = cfg.CONF
CONF.register_opts(OPTIONS, group=GROUP)


def list_opts() -> list[tuple[cfg.OptGroup, list[cfg.Opt]]]:
    """The options, for oslo-config-generator and oslo-config-validator."""
    return [(GROUP, OPTIONS)]
