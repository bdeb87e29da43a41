"""The JSON API. Its OpenAPI document is generated from these routes.

Operation ids are made of a blueprint's name and a view's, so renaming either changes the API.
"""
