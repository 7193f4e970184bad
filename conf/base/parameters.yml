# Results depend on the seed, and never on the number of processes (-1: every core).
seed: 0
n_jobs: -1
scheduler: null  # the address of a Dask scheduler, to run there instead
cache: data/cache.sqlite  # finished work, which only saves time
tracking_uri: null  # an MLflow server that gets the runs, with their results, in place of mlflow.db
