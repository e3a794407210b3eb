# snakemake --profile slurm all        docs/cluster.md explains each line.

default-resources:
  # ---- Your site. Where a line is left blank, the cluster's default applies. ----
  slurm_account:    # as for sbatch --account
  slurm_partition:  # for CPU jobs
  gpu_partition:    # for neural training
  gpu_type:         # as in sbatch --gres=gpu:TYPE:1, such as a100
  gpus: 1           # for each neural run; 0 trains them on CPUs
  max_hours: 12     # of one allocation; a longer run takes several
  slurm_extra:      # further sbatch options, such as --mail-type=FAIL

executor: slurm
jobs: 50          # queued or running at once
local-cores: 2    # for the light steps that run beside Snakemake
retries: 3        # in a row, of attempts that saved no progress
latency-wait: 90  # seconds for a shared disk to show a job's files
slurm-init-seconds-before-status-checks: 5  # the shortest pause between calls of squeue
slurm-status-command: squeue
