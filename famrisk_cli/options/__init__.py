"""Each command's options, declared once for the shell and for Python. Standard library only."""
