factor_tree:
  type: beatnull.datasets.trees.TreeDataset
  filepath: data/07_model_output/factor_tree.parquet
  metadata: {kedro-viz: {layer: findings}}

factor_importance:
  type: beatnull.datasets.ResultTableDataset
  filepath: ${globals:results}/factor_importance.csv
  metadata: {kedro-viz: {layer: findings}}

panel_agreement:
  type: beatnull.datasets.ResultTableDataset
  filepath: ${globals:results}/panel_agreement.csv
  metadata: {kedro-viz: {layer: findings}}

learning_curves:
  type: beatnull.datasets.ResultTableDataset
  filepath: ${globals:results}/learning_curves.csv
  metadata: {kedro-viz: {layer: findings}}

hypotheses:
  type: beatnull.datasets.ResultTableDataset
  filepath: ${globals:results}/hypotheses.csv
  metadata: {kedro-viz: {layer: findings}}
