"""The science: protocols, statistics and the verdicts on the papers' claims."""
