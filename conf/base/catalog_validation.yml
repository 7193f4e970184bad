# To validate with `kedro run --pipeline validate`, name a second cohort as one panel in
# conf/local/catalog.yml, in the way of panel_files.
cohort_files:
  type: beatnull.datasets.PanelFilesDataset
  filepath: .
  panels: {}
  metadata: {kedro-viz: {layer: raw}}

saved_models:
  type: beatnull.datasets.SavedModelsDataset
  filepath: ${globals:results}/models
  metadata: {kedro-viz: {layer: raw}}

cohort:
  type: beatnull.datasets.PanelsDataset
  filepath: data/03_primary/cohort
  metadata: {kedro-viz: {layer: primary}}

validation:
  type: beatnull.datasets.ResultTableDataset
  filepath: ${globals:results}/validation.csv
  metadata: {kedro-viz: {layer: findings}}

cohort_predictions:
  type: beatnull.datasets.ResultTableDataset
  filepath: ${globals:results}/cohort_predictions.csv
  metadata: {kedro-viz: {layer: findings, preview: false}}

recalibrated_models:
  type: beatnull.datasets.ModelsDataset
  filepath: ${globals:results}/recalibrated
  metadata: {kedro-viz: {layer: findings}}
