"""Write results as a BIDS derivative."""
