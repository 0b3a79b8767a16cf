"""Nova's hosts and request as a Score call, and its reply as numbers."""

from typing import Any

from wattsched_nova.client import CallError

MIB = 1 << 20


def request(spec: Any, hosts: list[Any], reserve: bool) -> dict[str, Any]:
    """The message for a RequestSpec and its candidate HostStates."""
    flavor = spec.flavor
    workload = {
        # The server reserves only what has an id.
        "id": spec.instance_uuid if reserve else "",
        "kind": "vm",
        "namespace": spec.project_id,
        "owner": f"{spec.project_id}/{flavor.name}",
        "type": flavor.name,
        "requests": _resources(flavor.vcpus, flavor.memory_mb),
    }
    return {"workload": workload, "hosts": [_host(host) for host in hosts], "brief": True}


def scores(reply: Any, count: int) -> list[float]:
    """The score of each of the ``count`` hosts that were asked about, in their order."""
    found = [float(score) for score in reply["briefScores"]]
    if len(found) != count or not all(0 <= score <= 100 for score in found):
        raise CallError(f"the reply is not {count} scores from 0 to 100")
    return found


def _host(host: Any) -> dict[str, Any]:
    aliases = [host.uuid]
    # One Ironic service stands for many machines, and is none of them.
    if host.hypervisor_type != "ironic":
        aliases += [host.host, host.nodename.partition(".")[0]]
    zones = (aggregate.metadata.get("availability_zone") for aggregate in host.aggregates)
    memory = host.total_usable_ram_mb
    return {
        "name": host.nodename,
        "aliases": [
            alias for alias in dict.fromkeys(aliases) if alias not in (None, host.nodename)
        ],
        "allocated": _resources(host.vcpus_used, memory - host.free_ram_mb),
        "allocatable": _resources(
            host.vcpus_total * (host.cpu_allocation_ratio or 1),
            memory * (host.ram_allocation_ratio or 1),
        ),
        "zone": next(filter(None, zones), ""),
    }


def _resources(vcpus: float, memory_mb: float) -> dict[str, float]:
    return {"cpuCores": max(vcpus, 0), "memoryBytes": max(memory_mb, 0) * MIB}
