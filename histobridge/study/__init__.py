"""Studies: slides with their annotations, masks and splits, ready for training."""
