"""Label masks: what annotations mean for each pixel, and the files that hold that."""
