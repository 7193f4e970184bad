"""From a signal to an assay: its formula, its cut-off and the benefit of acting on it."""
