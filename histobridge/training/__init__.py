"""Planning and training a model on a study."""
