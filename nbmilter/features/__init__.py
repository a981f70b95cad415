"""An extract to the default model's features, and those back to words. No I/O."""
