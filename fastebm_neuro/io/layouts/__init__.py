"""Read regional values from tables of many scans: wide, long, or one for each hemisphere."""
