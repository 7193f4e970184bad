confounders:
  type: beatnull.datasets.ResultTableDataset
  filepath: ${globals:results}/confounders.csv
  metadata: {kedro-viz: {layer: findings}}

# The SVG, PNG and CSV files of the principal components, which `images` merges.
audit_figures:
  type: beatnull.datasets.figures.ArchiveDataset
  filepath: data/07_model_output/audit_figures.zip
  metadata: {kedro-viz: {layer: reporting, preview: false}}
