"""The stages that records pass through: ingest, score, correlate and archive."""
