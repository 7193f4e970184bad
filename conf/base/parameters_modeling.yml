modeling:
  # all, or any of elastic_net, l1_logistic, pca_forest, pca_svm, svm, random_forest,
  # two_stage_forest and ridge. svm/binary names one labeling of a model.
  models: [all]
  extra_models: []  # scikit-learn classes, such as sklearn.linear_model.Ridge
  folds: 10
  repeats: null  # null is 300 divided by the samples, within 1 to 10
  # null is the cheapest setting that scores as 500 trees, 100 penalties and 10 inner folds do.
  trees: null
  penalties: null
  inner_folds: null
