"""File formats. `reading.read_table` opens any of them as a `Table`."""
