"""Raw bytes to a bounded extract and its features; header edits; message identity. No I/O."""
