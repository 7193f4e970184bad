"""Find what a signal consists of: genes, tissue, or any random signature."""
