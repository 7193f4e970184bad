"""Cross-validate every model on the observed outcomes."""
