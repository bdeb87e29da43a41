"""The JSON API. Its OpenAPI document is generated from these routes.

Operation ids are made of a blueprint's name and an endpoint's, so renaming either changes the API.
A view that has been renamed gives its old name as `endpoint`.
"""
