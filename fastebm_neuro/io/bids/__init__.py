"""Read a directory with a file for each scan: BIDS derivatives, CAPS, or FreeSurfer's subjects."""
