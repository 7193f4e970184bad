"""Parallel execution, caching, resource limits, lineage and the publication of results."""
