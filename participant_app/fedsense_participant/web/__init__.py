"""The participant's web app, which only a browser on the same machine can reach."""
