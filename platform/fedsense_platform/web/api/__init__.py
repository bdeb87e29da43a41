"""The JSON API. Its OpenAPI document is generated from these routes."""
