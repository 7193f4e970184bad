"""How many samples it would take."""
