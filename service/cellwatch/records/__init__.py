"""Any format in, one columnar batch out."""
