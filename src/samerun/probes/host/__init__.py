"""The machine: its processor, GPUs and toolchain."""
