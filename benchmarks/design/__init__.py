"""The searches that fixed AutoMIL's design. None of them loads a test set."""
