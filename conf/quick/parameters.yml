# A look at every step in under a minute, once the models are compiled. Too coarse to decide on.
ingestion:
  most_variable_genes: 1000
  remark: This is a quick look with coarse settings. Run it at the defaults before you decide.
modeling:
  folds: 5
  repeats: 2
  trees: 50
  penalties: 20
  inner_folds: 5
meta_learning:
  simulations: [S1, S4]
  simulated_data_sets: 24
  experiment_trees: 30
