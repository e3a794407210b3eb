# snakemake --profile slurm all        docs/cluster.md explains each line.

default-resources:
  # ---- Your site. Where a line is left blank, the cluster's default applies. ----
  slurm_account:
  slurm_partition:  # for CPU jobs
  gpu_partition:    # for neural training
  gpu_type:         # such as a100
  qos:              # GPU jobs can have their own: gpu_account, gpu_qos, gpu_constraint
  constraint:
  gpus: 1           # for each neural run; 0 trains them on CPUs
  max_runtime: 12h  # of one allocation; a longer run takes several
  slurm_extra:      # further sbatch options, such as --mail-type=FAIL

executor: slurm
jobs: 50          # queued or running at once
local-cores: 2    # for the light steps that run beside Snakemake
retries: 3        # in a row, of attempts that saved no progress
latency-wait: 90  # seconds for a shared disk to show a job's files
slurm-init-seconds-before-status-checks: 5  # the shortest pause between calls of squeue
slurm-status-command: squeue  # always used; naming it keeps the plugin from warning about sacct
