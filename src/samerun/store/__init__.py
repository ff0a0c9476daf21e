"""The only code that knows the folders and files of a store. See docs/reference/store.md."""
