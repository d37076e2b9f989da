"""Every chart and the parts of pages that the console and the reports share, the reports, and `analyze`."""
