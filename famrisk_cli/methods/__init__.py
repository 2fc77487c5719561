"""One module or folder per model. Nothing here sees a path."""
