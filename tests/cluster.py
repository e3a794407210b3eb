"""A real one-node Slurm with fake GPUs, in its own network, mount and process namespaces.

Its network is loopback alone, so whatever runs in it has also run without a network.
"""

import os
import re
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from projects import wait_for

PROGRAMS = ("slurmctld", "slurmd", "sbatch", "munged", "mungekey", "ip", "unshare", "nsenter")
ACCOUNTING_PROGRAMS = ("slurmdbd", "mariadbd", "mariadb-install-db")
NAMESPACES = ["--net", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"]

SLURM_CONF = """
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmUser=root
AuthInfo=socket={folder}/munge.sock
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
SlurmctldLogFile={folder}/slurmctld.log
SlurmdLogFile={folder}/slurmd.log
# Like cgroups on a real cluster, and unlike linuxproc, this kills all of a job when its first process ends.
ProctrackType=proctrack/pgid
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1
ReturnToService=2
MinJobAge=3600
GresTypes=gpu
PreemptType=preempt/partition_prio
PreemptMode=CANCEL
NodeName={host} NodeAddr=127.0.0.1 CPUs=16 RealMemory=128000 Gres=gpu:small:2,gpu:big-80gb:2
"""
PARTITIONS = """
PartitionName=cpu Nodes=ALL Default=YES
PartitionName=all Nodes=ALL MaxTime=2-00:00:00
PartitionName=tight Nodes=ALL MaxMemPerNode=10000
PartitionName=brief Nodes=ALL MaxTime=1
PartitionName=urgent Nodes=ALL PriorityTier=9 PreemptMode=OFF
"""
GRES_CONF = """
Name=gpu Type=small File={folder}/gpu[0-1]
Name=gpu Type=big-80gb File={folder}/gpu[2-3]
"""
ACCOUNTING_CONF = """
AccountingStorageType=accounting_storage/slurmdbd
AccountingStorageHost=127.0.0.1
AccountingStoragePass={folder}/munge.sock
AccountingStorageEnforce=associations,limits,qos
"""
SLURMDBD_CONF = """
AuthInfo=socket={folder}/munge.sock
DbdHost=localhost
DbdAddr=127.0.0.1
SlurmUser=root
PidFile={folder}/slurmdbd.pid
LogFile={folder}/slurmdbd.log
StorageType=accounting_storage/mysql
StorageHost=127.0.0.1
StorageUser=root
"""
START = """
ip link set lo up
ip addr add 127.0.0.2/8 dev lo  # with one address alone, Slurm resolves none
mount --bind "$PWD" /etc/slurm
mkdir state spool
for i in 0 1 2 3; do mknod gpu$i c 1 3; done
mungekey --create --keyfile=munge.key
munged --force --key-file=$PWD/munge.key --socket=$PWD/munge.sock --pid-file=$PWD/munged.pid \\
  --log-file=$PWD/munged.log --seed-file=$PWD/munge.seed
if [ -f slurmdbd.conf ]; then
  mariadb-install-db --no-defaults --datadir=$PWD/database --user=root
  mariadbd --no-defaults --datadir=$PWD/database --user=root --socket=$PWD/database.sock \\
    --bind-address=127.0.0.1 --skip-grant-tables &
  until mariadb-admin --no-defaults --socket=$PWD/database.sock ping; do sleep 0.5; done
  slurmdbd
  until sacctmgr -i add cluster test; do sleep 0.5; done
fi
slurmctld
slurmd
touch started
while :; do sleep 3600; done  # as process 1, bash reaps orphans
"""


class Cluster:
    def __init__(self, process):
        self._process = process

    def prefix(self, folder):
        """Goes before a command, to run it on the login node."""
        inside = f"/proc/{self._process.pid}/ns"
        spaces = [f"--net={inside}/net", f"--mount={inside}/mnt", f"--pid={inside}/pid_for_children"]
        return ["nsenter", *spaces, f"--wdns={folder}"]

    def call(self, *command):
        done = subprocess.run([*self.prefix("/tmp"), *command], capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def jobs(self, folder):
        """Slurm's own account of every job that was submitted from the folder, in order."""
        lines = self.call("scontrol", "--oneliner", "show", "jobs").splitlines()
        jobs = [dict(re.findall(r"(\S+?)=(\S*)", line)) for line in lines]
        return sorted(
            (job for job in jobs if job.get("WorkDir") == str(folder)), key=lambda job: int(job["JobId"])
        )


@contextmanager
def running_cluster(accounting=False, partitions=PARTITIONS):
    skip = pytest.fail if os.environ.get("CLINREPRO_REQUIRE_SLURM") else pytest.skip
    if missing := [name for name in PROGRAMS + ACCOUNTING_PROGRAMS * accounting if not shutil.which(name)]:
        skip(f"no Slurm to test on: {', '.join(missing)} not found (see docs/development.md)")
    if os.geteuid() or subprocess.run(["unshare", *NAMESPACES, "true"], capture_output=True).returncode:
        skip("a test Slurm needs root, and the right to make namespaces")
    with tempfile.TemporaryDirectory(prefix="slurm") as name:  # a socket's path must be short
        folder = Path(name)
        files = {
            "slurm.conf": SLURM_CONF + partitions + ACCOUNTING_CONF * accounting,
            "gres.conf": GRES_CONF,
        } | ({"slurmdbd.conf": SLURMDBD_CONF} if accounting else {})
        for file, text in files.items():
            (folder / file).write_text(
                text.format(folder=folder, host=socket.gethostname().partition(".")[0])
            )
            (folder / file).chmod(0o600)
        with (folder / "start.log").open("w") as log:
            process = subprocess.Popen(
                ["unshare", *NAMESPACES, "bash", "-ec", START], cwd=folder, stdout=log, stderr=log
            )
        try:
            wait_for(lambda: (folder / "started").exists() or process.poll() is not None)
            assert process.poll() is None, (folder / "start.log").read_text()
            cluster = Cluster(process)
            wait_for(lambda: "idle" in cluster.call("sinfo"))
            yield cluster
        finally:
            process.kill()
            process.wait()
