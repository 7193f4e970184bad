"""The data model: datasets, outcomes and sample designs."""
