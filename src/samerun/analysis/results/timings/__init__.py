"""Tells metrics that measure time or memory from results of training."""
