"""Reading a pathologist's corrections, and learning from them."""
