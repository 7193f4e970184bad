blocks:
  type: beatnull.datasets.ResultTableDataset
  filepath: ${globals:results}/blocks.csv
  metadata: {kedro-viz: {layer: findings}}

gene_sets:
  type: beatnull.datasets.ResultTableDataset
  filepath: ${globals:results}/gene_sets.csv
  metadata: {kedro-viz: {layer: findings}}

# The SVG, PNG and CSV files of their figures, which `images` merges.
block_figures:
  type: beatnull.datasets.figures.ArchiveDataset
  filepath: data/07_model_output/block_figures.zip
  metadata: {kedro-viz: {layer: reporting, preview: false}}
