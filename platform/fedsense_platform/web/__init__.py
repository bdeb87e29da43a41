"""The web server: the JSON API, the pages, and the public views of the chain and IPFS."""
