"""What happens to a stream: ingest, critique, refit, adopt."""
