# The full protocols of Bayer 2013 and Netzer 2022.
ingestion:
  most_variable_genes: 10846
  drugs: []
  # The five drugs that the paper's two panels share, and its 13 named medoids.
  drugs_if_present:
    [119875, 628503, 613327, 125973, 698037, 180973, 18320, 321568, 628115, 679597, 680649,
     687350, 687806, 700861, 703472, 710715, 711816, 715585]
  representatives: 14
  adjust: none
modeling:
  repeats: 10
  trees: 500
  penalties: 100
  inner_folds: 10
null_model:
  permutations: 111
  stop_after: 0
  within_tissue: false  # the paper has no such test, and it doubles the time
factor_analysis:
  subsamples: 10
meta_learning:
  most_variable_genes: 0.1
  balancing: rose
  verify: true
  simulations: [S1, S2, S3, S4, S5, S6, S7, S8, S9]
  simulated_data_sets: 900
  experiment_trees: 500
