coefficients:
  type: beatnull.datasets.ResultTableDataset
  filepath: ${globals:results}/coefficients.csv
  metadata: {kedro-viz: {layer: findings}}

signature_sizes:
  type: beatnull.datasets.ResultTableDataset
  filepath: ${globals:results}/signature_sizes.csv
  metadata: {kedro-viz: {layer: findings}}

thresholds:
  type: beatnull.datasets.ResultTableDataset
  filepath: ${globals:results}/thresholds.csv
  metadata: {kedro-viz: {layer: findings}}

decision_curves:
  type: beatnull.datasets.ResultTableDataset
  filepath: ${globals:results}/decision_curves.csv
  metadata: {kedro-viz: {layer: findings}}

# The SVG, PNG and CSV files of their figures, which `images` merges.
assay_figures:
  type: beatnull.datasets.figures.ArchiveDataset
  filepath: data/07_model_output/assay_figures.zip
  metadata: {kedro-viz: {layer: reporting, preview: false}}
