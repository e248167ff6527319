"""C and its relatives on the host's processor."""

from kernwatch.workers.backends import APT, Traits

TRAITS = Traits(
    driver="CDriver",
    driver_fix=f"{APT} gcc",
    takes=frozenset({"compiler", "link", "setup"}),
    compiles_at_launch=False,
)
