"""A real one-node Slurm, run from a scratch folder, with its own key and its own ports on loopback."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from tests.service.live import wait_for
from tests.service.postgres import free_port

# The GPUs are plain character devices. Slurm hands them out, and sets its variables, all the same.
CONFIGURATION = """\
ClusterName=kernwatch
SlurmctldHost=localhost
SlurmctldPort={controller_port}
SlurmdPort={node_port}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_Core
SlurmdParameters=config_overrides
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
ReturnToService=2
GresTypes=gpu
{extra}
NodeName=localhost CPUs=2 Sockets=1 CoresPerSocket=2 ThreadsPerCore=1 Gres=gpu:2
PartitionName=main Nodes=ALL Default=YES
PartitionName=urgent Nodes=ALL PriorityTier=10
PartitionName=closed Nodes=ALL State=DOWN
"""

DAEMONS = """\
hostname localhost
munged --foreground --force --key-file=munge.key --socket=$PWD/munge.socket --pid-file=munge.pid --seed-file=seed &
until [ -S munge.socket ]; do sleep 0.05; done
slurmctld -D &
until scontrol ping; do sleep 0.1; done
slurmd -D &
wait
"""


class Slurm:
    """Its processes have a namespace of their own, so that they all end together, and see no other cluster's."""

    def __init__(self, extra=""):
        path = f"{os.environ['PATH']}:/usr/sbin"
        assert shutil.which("slurmctld", path=path), "Slurm is missing: run scripts/setup --dev"
        assert os.geteuid() == 0, "Slurm's daemons need root"
        self.folder = Path(tempfile.mkdtemp(prefix="kernwatch-slurm-"))  # a socket's path must be short
        ports = {"controller_port": free_port(), "node_port": free_port()}
        (self.folder / "slurm.conf").write_text(CONFIGURATION.format(folder=self.folder, extra=extra, **ports))
        (self.folder / "gres.conf").write_text("Name=gpu File=/dev/null\nName=gpu File=/dev/zero\n")
        (self.folder / "munge.key").touch(mode=0o600)
        (self.folder / "munge.key").write_bytes(os.urandom(128))
        self.variables = {"SLURM_CONF": str(self.folder / "slurm.conf"), "PATH": path}
        apart = ["setpriv", "--pdeathsig", "KILL", "unshare", "--uts", "--pid", "--mount-proc", "--kill-child"]
        with (self.folder / "log").open("w") as log:
            self._daemons = subprocess.Popen(
                [*apart, "bash", "-c", DAEMONS], cwd=self.folder, env=self.variables, stdout=log, stderr=log
            )

    def __enter__(self):
        try:
            wait_for(lambda: self.run("sinfo", "--noheader", "--partition=main", "--format=%t", check=False) == "idle")
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self._daemons.kill()
        self._daemons.wait()
        print((self.folder / "log").read_text()[-4000:])
        shutil.rmtree(self.folder, ignore_errors=True)

    def run(self, *command, check=True):
        command = [str(word) for word in command]
        done = subprocess.run(command, env=self.variables, cwd=self.folder, capture_output=True, text=True)
        assert done.returncode == 0 or not check, done.stderr
        return done.stdout.strip()

    def jobs(self, states="PENDING,RUNNING,COMPLETING"):
        return sorted(map(int, self.run("squeue", "--noheader", f"--states={states}", "--format=%i").split()))

    def occupy(self, *options):
        """Someone else's job."""
        return int(self.run("sbatch", "--parsable", *options, "--wrap=sleep 600"))

    def clear(self):
        self.run("scancel", "--me")
        wait_for(lambda: not self.jobs())
