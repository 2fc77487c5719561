"""The simulator. It shares no model code with the methods that it tests."""
