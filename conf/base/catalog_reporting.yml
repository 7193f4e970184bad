# Each dataset is named in full: Kedro's patterns fail in a directory with braces in its path.
_figure: &figure
  type: beatnull.datasets.FigureDataset
  filepath: ${globals:results}/figures
  metadata: {kedro-viz: {layer: reporting}}

_hidden: &hidden {kedro-viz: {layer: reporting, preview: false}}

_section: &section
  type: text.TextDataset
  fs_args: {open_args_load: {encoding: utf-8}, open_args_save: {mode: w, encoding: utf-8}}
  metadata: *hidden

_files: &files {type: beatnull.datasets.figures.ArchiveDataset, metadata: *hidden}

error_by_sample_size_figure: {<<: *figure, name: error_by_sample_size}
factor_tree_figure: {<<: *figure, name: factor_tree}
forecast_errors_figure: {<<: *figure, name: forecast_errors}
held_out_errors_figure: {<<: *figure, name: held_out_errors}
larger_panels_figure: {<<: *figure, name: larger_panels}
meta_data_set_figure: {<<: *figure, name: meta_data_set}
p_values_by_drug_figure: {<<: *figure, name: p_values_by_drug}
p_values_by_panel_figure: {<<: *figure, name: p_values_by_panel}
ranking_agreement_figure: {<<: *figure, name: ranking_agreement}
real_ranking_figure: {<<: *figure, name: real_ranking}
real_regressors_figure: {<<: *figure, name: real_regressors}
regressor_densities_figure: {<<: *figure, name: regressor_densities}
response_densities_figure: {<<: *figure, name: response_densities}
shared_drugs_by_panel_figure: {<<: *figure, name: shared_drugs_by_panel}
simulated_ranking_figure: {<<: *figure, name: simulated_ranking}
simulated_regressors_figure: {<<: *figure, name: simulated_regressors}

# This has a point per sample, so kedro-viz does not preview it.
class_thresholds_figure: {<<: *figure, name: class_thresholds, metadata: *hidden}

# The SVG, PNG and CSV files of the figures, which `images` merges.
outcome_figures: {<<: *files, filepath: data/07_model_output/outcome_figures.zip}
cohort_figures: {<<: *files, filepath: data/07_model_output/cohort_figures.zip}
study_files: {<<: *files, filepath: data/07_model_output/study_figures.zip}
forecast_files: {<<: *files, filepath: data/07_model_output/forecast_figures.zip}
experiments_files: {<<: *files, filepath: data/07_model_output/experiments_figures.zip}

study_section: {<<: *section, filepath: data/07_model_output/study.html}
screen_section: {<<: *section, filepath: data/07_model_output/screen.html}
validation_section: {<<: *section, filepath: data/07_model_output/validation.html}
forecast_section: {<<: *section, filepath: data/07_model_output/forecast.html}
experiments_section: {<<: *section, filepath: data/07_model_output/experiments.html}

images:
  type: beatnull.datasets.ImagesDataset
  filepath: ${globals:results}/images
  metadata: {kedro-viz: {layer: reporting}}

report:
  type: beatnull.datasets.ReportDataset
  filepath: ${globals:results}/report.html
  metadata: {kedro-viz: {layer: reporting}}
