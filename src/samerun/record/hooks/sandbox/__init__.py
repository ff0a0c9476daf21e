"""The hooks that only the processes of a Trial get."""
