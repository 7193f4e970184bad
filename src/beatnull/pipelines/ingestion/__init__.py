"""Join the files of each panel, and add the controls."""
