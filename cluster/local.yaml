# Worker processes on this machine: fenmap water ... --cluster cluster/local.yaml
kind: local
workers: 4
options:  # for distributed.LocalCluster
  memory_limit: 2GiB
