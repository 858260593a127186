"""One file for each family of URLs. All that score are translations of `scoring.score`."""
