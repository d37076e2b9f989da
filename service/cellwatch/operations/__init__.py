"""What operators ask of a deployment and do to it. The API, the console and the commands all call this."""
