"""From images to results: the predictor, batches of files, and pictures."""
