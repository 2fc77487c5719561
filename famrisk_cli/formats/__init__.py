"""Files in and out. Nothing here fits anything."""
