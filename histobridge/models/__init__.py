"""Networks, the model folder, and running a model. Only the networks need torch."""
