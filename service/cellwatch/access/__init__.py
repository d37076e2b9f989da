"""Who may call the service: tokens, console sign-in, and the checks that protect a browser."""
