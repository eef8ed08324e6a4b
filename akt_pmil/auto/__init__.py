"""AutoMIL."""
