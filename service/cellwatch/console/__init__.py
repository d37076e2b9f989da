"""The pages that on-call uses."""
