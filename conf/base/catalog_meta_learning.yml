# Your two-class data sets go under the same name in conf/local/catalog.yml.
data_set_files:
  type: beatnull.datasets.DataSetFilesDataset
  filepath: .
  files:
    - ${shipped:data/01_raw/forecast/leukemia_bcr_abl.csv.gz}
  metadata: {kedro-viz: {layer: raw}}

# The forecaster learns from the data sets in this folder, or without it from the known table.
corpus:
  type: beatnull.datasets.CorpusDataset
  filepath: data/01_raw/corpus
  metadata: {kedro-viz: {layer: raw}}

training_table:
  type: pandas.ParquetDataset
  filepath: data/05_model_input/training_table.parquet
  metadata: {kedro-viz: {layer: model_input}}

forecaster:
  type: pandas.ParquetDataset
  filepath: data/06_models/forecaster.parquet
  metadata: {kedro-viz: {layer: model_output}}

paper_forecaster:
  type: pandas.ParquetDataset
  filepath: data/06_models/paper_forecaster.parquet
  metadata: {kedro-viz: {layer: model_output}}

known_table:
  type: beatnull.datasets.TrainingTableDataset
  filepath: ${shipped:data/01_raw/forecast/training_table.csv.gz}
  metadata: {kedro-viz: {layer: raw}}

data_sets:
  type: beatnull.datasets.DataSetsDataset
  filepath: data/03_primary/data_sets
  metadata: {kedro-viz: {layer: primary}}

filter_scores:
  type: pandas.ParquetDataset
  filepath: data/04_feature/filter_scores.parquet
  metadata: {kedro-viz: {layer: feature}}

network_descriptors:
  type: pandas.ParquetDataset
  filepath: data/04_feature/network_descriptors.parquet
  metadata: {kedro-viz: {layer: feature}}

cluster_indices:
  type: pandas.ParquetDataset
  filepath: data/04_feature/cluster_indices.parquet
  metadata: {kedro-viz: {layer: feature}}

class_separation:
  type: pandas.ParquetDataset
  filepath: data/04_feature/class_separation.parquet
  metadata: {kedro-viz: {layer: feature}}

paper_forecast:
  type: pandas.ParquetDataset
  filepath: data/07_model_output/paper_forecast.parquet
  metadata: {kedro-viz: {layer: model_output}}

characteristics:
  type: beatnull.datasets.ResultTableDataset
  filepath: ${globals:results}/characteristics.csv
  metadata: {kedro-viz: {layer: model_input}}

simulated_table:
  type: pandas.ParquetDataset
  filepath: data/07_model_output/simulated_table.parquet
  metadata: {kedro-viz: {layer: model_input}}

simulated_predictions:
  type: pandas.ParquetDataset
  filepath: data/07_model_output/simulated_predictions.parquet
  metadata: {kedro-viz: {layer: model_output}}

simulated_importances:
  type: pandas.ParquetDataset
  filepath: data/07_model_output/simulated_importances.parquet
  metadata: {kedro-viz: {layer: model_output}}

real_predictions:
  type: pandas.ParquetDataset
  filepath: data/07_model_output/real_predictions.parquet
  metadata: {kedro-viz: {layer: model_output}}

real_importances:
  type: pandas.ParquetDataset
  filepath: data/07_model_output/real_importances.parquet
  metadata: {kedro-viz: {layer: model_output}}

forecast:
  type: beatnull.datasets.ResultTableDataset
  filepath: ${globals:results}/forecast.csv
  metadata: {kedro-viz: {layer: findings}}

forecast_validation:
  type: beatnull.datasets.ResultTableDataset
  filepath: ${globals:results}/forecast_validation.csv
  metadata: {kedro-viz: {layer: findings}}

regressor_scores:
  type: beatnull.datasets.ResultTableDataset
  filepath: ${globals:results}/regressor_scores.csv
  metadata: {kedro-viz: {layer: findings}}

characteristic_importance:
  type: beatnull.datasets.ResultTableDataset
  filepath: ${globals:results}/characteristic_importance.csv
  metadata: {kedro-viz: {layer: findings}}

rank_agreement:
  type: beatnull.datasets.ResultTableDataset
  filepath: ${globals:results}/rank_agreement.csv
  metadata: {kedro-viz: {layer: findings}}

forest_tuning:
  type: beatnull.datasets.ResultTableDataset
  filepath: ${globals:results}/forest_tuning.csv
  metadata: {kedro-viz: {layer: findings}}

likeness:
  type: beatnull.datasets.ResultTableDataset
  filepath: ${globals:results}/likeness.csv
  metadata: {kedro-viz: {layer: findings}}

forecast_plans:
  type: beatnull.datasets.ResultTableDataset
  filepath: ${globals:results}/forecast_plans.csv
  metadata: {kedro-viz: {layer: findings}}
