"""What a training script calls. It needs only the standard library.

This is the script's own copy of samerun, which the boot shim never loads. So it shares the
program's `logging`, and reaches the recorder only through interface 1.
"""
