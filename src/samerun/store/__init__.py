"""The only code that knows the folders and files of a store. See docs/store.md."""
