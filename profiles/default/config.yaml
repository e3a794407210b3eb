# Snakemake reads this beside the Snakefile, with or without another profile. Command-line options win over it.

# Each job's record, written last, says whether its outputs are whole and current. Snakemake's own notes lag
# behind a job that outlived it, and would have a finished run trained again.
ignore-incomplete: true
rerun-triggers: [mtime]
# One failed model does not stop the others.
keep-going: true
# The default scheduler starts a solver for every round of jobs, which costs more than it gains here.
scheduler: greedy
# Without a cap, a workstation would start a run on its GPU for each of its cores.
resources:
  local_gpu_jobs: 2
