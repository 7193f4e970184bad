assay:
  max_genes: null  # a number or auto limits the saved model to a few genes; null uses all
  threshold: null  # youden, sensitivity=0.9, specificity=0.9 or a risk; null is youden, or the saved model's
  prevalence: null  # the share of cases where the test will be used; null is that of the samples
  recalibrate: false  # validate also saves each small signature, recalibrated to the second cohort
