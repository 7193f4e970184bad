"""Final models, and their use on new samples."""
