"""Each format as plain tables, with no thought yet for what their columns mean."""
