"""Sees the files that native code, shells and child programs use. Start at `preload.h`."""
