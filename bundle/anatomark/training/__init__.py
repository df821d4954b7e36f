"""Training a model: what is derived from the data, augmentation, the loss and the handlers."""
