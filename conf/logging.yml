# Kedro logs every dataset and node. Set its level to INFO to see them.
version: 1
disable_existing_loggers: false
formatters:
  plain:
    format: "%(levelname)s %(name)s: %(message)s"
handlers:
  console:
    class: logging.StreamHandler
    formatter: plain
loggers:
  kedro:
    level: WARNING
  # These two only repeat an error that is shown anyway.
  kedro.pipeline.node:
    level: CRITICAL
  kedro.runner:
    level: CRITICAL
  # It warns of what its own page lacks after a part of the graph has run.
  kedro_viz:
    level: ERROR
root:
  handlers: [console]
