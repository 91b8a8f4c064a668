"""The headers, codes and ids that are specific to a study, in one module for each."""
