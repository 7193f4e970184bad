# Where the tables and the report go.
results: data/08_reporting
