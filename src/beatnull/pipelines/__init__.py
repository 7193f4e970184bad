"""The Kedro pipelines. They hold wiring only."""
