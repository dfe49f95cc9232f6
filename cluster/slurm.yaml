# SLURM, from a login node. For other queues set kind to pbs, sge or lsf.
kind: slurm
workers: [4, 100]  # the least and the most
options:  # for dask_jobqueue.SLURMCluster
  # queue: normal
  # account: my-project
  # interface: ib0
  cores: 8
  processes: 4
  memory: 8GB
  walltime: "01:00:00"
  # Workers hand over their work and leave before their jobs are killed.
  worker_extra_args: [--lifetime, 52m, --lifetime-stagger, 4m]
