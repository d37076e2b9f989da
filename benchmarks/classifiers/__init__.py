"""The four classifiers beside their peers, on public data."""
