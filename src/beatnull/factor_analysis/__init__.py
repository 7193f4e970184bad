"""What decides predictability: the drug, the panel, the model, the labeling or the size."""
