# For the commands and the Python functions: Kedro says nothing, and no other logger is touched.
version: 1
incremental: true
loggers:
  kedro:
    level: CRITICAL
