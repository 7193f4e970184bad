ingestion:
  most_variable_genes: 2000  # 0 keeps all
  drugs: null  # null is those that the catalog lists for a panel, or else all; [] is all
  drugs_if_present: []
  representatives: 0  # also assess this many medoids of the drugs' clusters
  controls: true
  remark: ""  # shown at the top of the report, and in the note of every verdict
  scale: null  # log, linear, counts, intensity, ct, binary or mixed; null infers it
  adjust: []  # covariates besides tissue, batch, site and study; none drops those
  ignore: []  # columns that are no confounders
  keep_genes: []  # however little they vary
  time: []  # the columns of a survival outcome
  event: []

  # Each of these overrides what the files themselves show. `beatnull check` says how they are read.
  id: []
  group: []
  tissue: null
  sheet: []
  samples_in: null
  classes: []
  value: null
  drug_column: null
  conditions: []
  categorical: []
  numeric: []
