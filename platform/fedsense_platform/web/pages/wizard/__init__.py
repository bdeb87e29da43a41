"""Publishing a task from a browser: a template, a file of readings, a form and a review."""
