"""Starts Open MPI jobs of two ranks, on one host or across two, over a chosen transport."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rig import Hosts, Process


def mca(**parameters: str) -> dict[str, str]:
    return {f"OMPI_MCA_{name}": value for name, value in parameters.items()}


UCX = mca(pml="ucx", pml_ucx_tls="any", pml_ucx_devices="any", btl="self")
OFI = mca(pml="cm", mtl="ofi", btl="self")
# UCX finds its interfaces in /sys, which shows those of the namespace that mounted it.
OWN_SYSFS = "mount -t sysfs sysfs /sys"
# The environment that selects each transport.
MPI_TRANSPORTS = {
    "mpi-xport": OFI | mca(mtl_ofi_provider_include="xport"),
    "vader": mca(pml="ob1", btl="self,vader"),
    "ucx": UCX | {"UCX_TLS": "sm,self"},
    "mpi-tcp": mca(pml="ob1", btl="self,tcp", btl_tcp_if_include="wire"),
    "ucx-tcp": UCX | {"UCX_TLS": "self,tcp", "UCX_NET_DEVICES": "wire"},
    "libfabric-tcp": OFI | mca(mtl_ofi_provider_include="tcp;ofi_rxm") | {"FI_TCP_IFACE": "wire"},
}


def mpirun(hosts: Hosts, remote: bool, program: Path | str, env: Mapping[str, object], **options: Any) -> Process:
    """Each rank gets a core. Across two hosts it shares that with its daemon."""
    env = {**env, "FI_PROVIDER_PATH": hosts.build / "provider", "TMPDIR": hosts.folder}
    command = ["mpirun", "--allow-run-as-root", "-np", 2, "--mca", "oob_tcp_if_include", "wire" if remote else "lo"]
    if not remote:
        return hosts.start(0, *command, "--bind-to", "core", program, env=env, **options)
    # In place of ssh. mpirun tells hosts apart by their names.
    agent = hosts.folder / "agent"
    agent.write_text(
        f"shift; export XPORT_SOCKET={hosts.folder}/xportd1.sock\n"
        f"exec nsenter --net=/proc/{hosts.holders[1].pid}/ns/net taskset -c {hosts.cores[1]} "
        f'unshare --uts --mount sh -c "{OWN_SYSFS}; hostname far; $*"\n'
    )
    places = ["--host", ",".join(hosts.addresses), "--bind-to", "none", "--mca", "plm_rsh_agent", f"sh {agent}"]
    near = ["unshare", "--mount", "sh", "-c", f'{OWN_SYSFS}; exec "$@"', "sh"]
    return hosts.start(0, *near, *command, *places, program, core=0, env=env, **options)
