"""Everything that is kept: logs and documents, Parquet history, models and checkpoints."""
