"""Streaming anomaly detection for mobile networks."""
