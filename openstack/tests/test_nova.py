"""Real Nova boots servers through its REST API, against the real wattsched.

Nova's API, conductor, scheduler and placement are real; its four computes have a fake hypervisor.
"""

import collections
import signal
import sys

import fixtures
from nova.tests import fixtures as nova_fixtures
from nova.tests.functional import integrated_helpers

from tests.server import POWER, THREADS, Wattsched
from wattsched_nova import conf

CORES = 2
OTHER_IMAGE = "a2459075-d96c-40d5-893e-577ff92e721c"


class NovaTest(integrated_helpers.ProviderUsageBaseTestCase):
    compute_driver = "fake.MediumFakeDriver"

    def setUp(self):
        # The scheduler loads its weighers as the base class starts it.
        self.flags(
            group="filter_scheduler",
            weight_classes=[
                "nova.scheduler.weights.all_weighers",
                "wattsched_nova.weigher.EnergyWeigher",
            ],
        )
        start_api = nova_fixtures.OSAPIFixture.setUp

        def with_installed_paste_file(fixture):
            self.flags(group="wsgi", api_paste_config=f"{sys.prefix}/etc/nova/api-paste.ini")
            start_api(fixture)

        target = "nova.tests.fixtures.OSAPIFixture.setUp"
        with fixtures.MonkeyPatch(target, with_installed_paste_file):
            super().setUp()
        # Each API call then returns when its work is done, however slow the machine.
        self.useFixture(nova_fixtures.CastAsCallFixture(self))
        self.flags(rpc_response_timeout=600, service_down_time=3600)
        for host in POWER:
            self._start_compute(host)
        self.flavor = self._create_flavor(name="busy", vcpu=CORES, memory_mb=512)
        self.wattsched = self.useFixture(Wattsched())
        self.wattsched.teach(f"{self.api.project_id}/busy", CORES)
        self.configure(
            servers=[self.wattsched.url],
            cafile=str(self.wattsched.folder / "cert"),
            token_file=str(self.wattsched.folder / "nova-token"),
            timeout=30,
        )

    def _wait_for_state_change(self, server, status, **options):
        # Builds still run in the background, and Nova's five seconds are too few on a busy machine.
        return super()._wait_for_state_change(server, status, max_retries=240, **options)

    def configure(self, **options):
        self.flags(group=conf.GROUP.name, **options)

    def boot(self, count=1, **hints):
        """Boots servers in one request, and returns them once all are active."""
        known = {server["id"] for server in self.api.get_servers()}
        server = self._build_server(flavor_id=self.flavor, networks="none")
        self.api.post_server(
            {"server": {**server, "min_count": count}, "os:scheduler_hints": hints}
        )
        new = [server for server in self.api.get_servers() if server["id"] not in known]
        self.assertEqual(count, len(new))
        return [self._wait_for_state_change(server, "ACTIVE") for server in new]

    def hosts(self, servers):
        return [self.api.get_server(server["id"])["OS-EXT-SRV-ATTR:host"] for server in servers]

    def assert_went_to_first_choice(self, servers):
        first = [self.wattsched.first_choices(server)[0] for server in servers]
        self.assertEqual(first, self.hosts(servers))

    def test_servers_land_on_the_host_ranked_first(self):
        servers = [server for _ in range(4) for server in self.boot()]
        self.assert_went_to_first_choice(servers)
        self.assertEqual("host3", self.hosts(servers)[0])
        self.assertEqual({"host3", "host4"}, set(self.hosts(servers)))

    def test_with_multiplier_0_they_are_spread(self):
        self.configure(weight_multiplier=0)
        servers = [server for _ in range(4) for server in self.boot()]
        self.assertEqual(sorted(POWER), sorted(self.hosts(servers)))

    def test_ten_at_once_overload_no_host_and_are_reserved_where_they_went(self):
        # Nova's overcommit would let one host take all ten.
        servers = self.boot(10)
        self.assert_went_to_first_choice(servers)
        counts = collections.Counter(self.hosts(servers))
        self.assertLess(max(counts.values()) * CORES, THREADS, counts)
        self.assertEqual(max(counts.values()), counts["host3"], counts)
        reserved = {host: count * CORES for host, count in counts.items()}
        self.assertEqual(reserved, self.wattsched.pending_cores())

    def test_soft_groups_outrank_energy(self):
        for policy, expected in [("soft-anti-affinity", 4), ("soft-affinity", 1)]:
            group = self.api.post_server_groups({"name": policy, "policy": policy})
            self.assertEqual(expected, len(set(self.hosts(self.boot(4, group=group["id"])))))

    def test_a_move_takes_its_reservation_along_and_a_rebuild_adds_none(self):
        (server,) = self.boot()
        self._rebuild_server(server, OTHER_IMAGE)
        self.assertEqual({"host3": CORES}, self.wattsched.pending_cores())

        self._migrate_server(server)
        self._confirm_resize(server)
        self.assertEqual(["host4"], self.hosts([server]))
        self.assertEqual({"host4": CORES}, self.wattsched.pending_cores())

        self._resize_server(server, self._create_flavor(vcpu=2 * CORES, memory_mb=512))
        self.assertEqual(["host3"], self.hosts([server]))
        self.assertEqual(["host3"], list(self.wattsched.pending_cores()))

    def test_every_boot_succeeds_while_wattsched_hangs_or_is_down(self):
        self.configure(timeout=0.5, max_backoff=0)
        self.wattsched.process.send_signal(signal.SIGSTOP)
        self.boot(2)
        self.wattsched.kill()
        self.boot(2)
        warnings = self.stdlog.logger.output.count("WARNING [wattsched_nova.failover]")
        self.assertEqual(1, warnings)
