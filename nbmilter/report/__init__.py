"""What the filter has done, as plain values. Commands and pages only lay them out. Nothing here writes."""
