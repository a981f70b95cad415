"""Accuracy on real mail, against targets and peers. See docs/accuracy.md."""
