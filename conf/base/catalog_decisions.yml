tissue_baselines:
  type: beatnull.datasets.ResultTableDataset
  filepath: ${globals:results}/tissue_baselines.csv
  metadata: {kedro-viz: {layer: findings}}

sample_sizes:
  type: beatnull.datasets.ResultTableDataset
  filepath: ${globals:results}/sample_sizes.csv
  metadata: {kedro-viz: {layer: findings}}

genes:
  type: beatnull.datasets.ResultTableDataset
  filepath: ${globals:results}/genes.csv
  metadata: {kedro-viz: {layer: findings}}

across_panels:
  type: beatnull.datasets.ResultTableDataset
  filepath: ${globals:results}/across_panels.csv
  metadata: {kedro-viz: {layer: findings}}

models:
  type: beatnull.datasets.ModelsDataset
  filepath: ${globals:results}/models
  metadata: {kedro-viz: {layer: findings}}

across_studies:
  type: beatnull.datasets.ResultTableDataset
  filepath: ${globals:results}/across_studies.csv
  metadata: {kedro-viz: {layer: findings}}

signature:
  type: beatnull.datasets.ResultTableDataset
  filepath: ${globals:results}/signature.csv
  metadata: {kedro-viz: {layer: findings}}

plans:
  type: beatnull.datasets.ResultTableDataset
  filepath: ${globals:results}/plans.csv
  metadata: {kedro-viz: {layer: findings}}
