"""Raw bytes to a bounded extract; header edits; message identity. No I/O."""
