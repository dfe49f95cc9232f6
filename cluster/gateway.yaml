# A Dask Gateway. On a JupyterHub that comes with one, `--cluster gateway` needs no file.
kind: gateway
# address: https://hub.example.org/services/dask-gateway
# name: my-running-cluster  # use this one, and leave it running
workers: [2, 100]  # the least and the most
options: {}  # whatever your Gateway offers, such as worker_memory or image: see Gateway().cluster_options()
