null_model:
  permutations: null  # refit the models on this many shuffles; null refits only where it matters
  stop_after: 10  # stop once this many of them did as well; 0 never stops
  within_tissue: true  # refit on shuffles within tissues and batches too
