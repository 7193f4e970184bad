factor_analysis:
  null_studies: 199  # that each factor is tested against
  subsamples: null  # at each size of the sample-size experiment; null is a small form of it
