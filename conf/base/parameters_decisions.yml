decisions:
  n_samples: []  # panel sizes to forecast; [] is 1, 2, 3, 5 and 10 times the panel
  targets: []  # such as r2:0.3, auc:0.85, c_index:0.7, error:0.1, gain:0.05, power:0.9, power_added:0.9, effect:0.2 or precision:0.05
  save_model: signal  # or always, to save a model for outcomes without a signal too

screening:
  permutations: null  # a cap on the shuffles; null goes on until the verdict is decided

validating:
  harmonise: false  # true standardises the genes within the cohort even if their scale seems right
