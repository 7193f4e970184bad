# Your panels go under the same name in conf/local/catalog.yml.
panel_files:
  type: beatnull.datasets.PanelFilesDataset
  filepath: .
  panels:
    nci60:
      expression: ${shipped:data/01_raw/nci60/expression.csv.gz}
      response: ${shipped:data/01_raw/nci60/response.csv.gz}
      samples: ${shipped:data/01_raw/nci60/samples.csv}
      unit: pic50
      drug_names: ${shipped:data/01_raw/nci60/drug_names.csv}
      drugs: [63878, 119875, 102816]
      remark: This is the bundled example. Its default drugs were picked to show three different answers.
  metadata: {kedro-viz: {layer: raw}}

panels:
  type: beatnull.datasets.PanelsDataset
  filepath: data/03_primary/panels
  metadata: {kedro-viz: {layer: primary}}

schemas:
  type: beatnull.datasets.schemas.SchemasDataset
  filepath: ${globals:results}/schemas
  metadata: {kedro-viz: {layer: primary}}

# Tables with a row per sample have no preview: kedro-viz would show users' data.
tasks:
  type: beatnull.datasets.TasksDataset
  filepath: data/05_model_input/labels.parquet
  panels: ../03_primary/panels
  metadata: {kedro-viz: {layer: model_input, preview: false}}

labelings:
  type: pandas.ParquetDataset
  filepath: data/05_model_input/labelings.parquet
  metadata: {kedro-viz: {layer: model_input}}

folds:
  type: pandas.ParquetDataset
  filepath: data/05_model_input/folds.parquet
  metadata: {kedro-viz: {layer: model_input, preview: false}}

gene_effects:
  type: pandas.ParquetDataset
  filepath: data/07_model_output/gene_effects.parquet
  metadata: {kedro-viz: {layer: model_output}}

null_gene_effects:
  type: pandas.ParquetDataset
  filepath: data/07_model_output/null_gene_effects.parquet
  metadata: {kedro-viz: {layer: model_output}}

predictions:
  type: pandas.ParquetDataset
  filepath: data/07_model_output/predictions.parquet
  metadata: {kedro-viz: {layer: model_output, preview: false}}

scores:
  type: beatnull.datasets.ResultTableDataset
  filepath: ${globals:results}/scores.csv
  metadata: {kedro-viz: {layer: model_output}}

null_scores:
  type: pandas.ParquetDataset
  filepath: data/07_model_output/null_scores.parquet
  metadata: {kedro-viz: {layer: model_output}}

p_values:
  type: beatnull.datasets.ResultTableDataset
  filepath: ${globals:results}/p_values.csv
  metadata: {kedro-viz: {layer: findings}}

verdicts:
  type: beatnull.datasets.ResultTableDataset
  filepath: ${globals:results}/verdicts.csv
  metadata: {kedro-viz: {layer: findings}}

first_tests:
  type: pandas.ParquetDataset
  filepath: data/07_model_output/first_tests.parquet
  metadata: {kedro-viz: {layer: model_output}}

provisional_verdicts:
  type: pandas.ParquetDataset
  filepath: data/07_model_output/provisional_verdicts.parquet
  metadata: {kedro-viz: {layer: model_output}}

performance:
  type: pandas.ParquetDataset
  filepath: data/07_model_output/performance.parquet
  metadata: {kedro-viz: {layer: model_output}}

held_out:
  type: beatnull.datasets.ResultTableDataset
  filepath: ${globals:results}/held_out.csv
  metadata: {kedro-viz: {layer: model_output, preview: false}}
