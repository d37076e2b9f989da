"""Named classifiers: trained from tables by background jobs, and kept in the data directory."""
