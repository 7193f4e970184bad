meta_learning:
  # Preparing a data set. The shipped training table was built with the first two values.
  most_variable_genes: 1000  # below 1, a share; 0 keeps all
  balancing: undersample  # or rose, or none; always inside the training folds
  scale: null
  outcome: null
  classes: []

  # Forecasting
  n_samples: []
  level: 0.9
  verify: false
  repeats: 20
  copies: 24  # of each data set, for `beatnull learn`

  # The paper's experiments, at a size that takes seconds
  simulations: [S1, S4, S9]
  simulated_data_sets: 40
  experiment_trees: 100
