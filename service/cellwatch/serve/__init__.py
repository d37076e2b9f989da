"""Running the service: wiring, role loops, leases, signals and logging."""
