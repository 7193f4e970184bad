"""What the names of columns and of labels conventionally mean."""
