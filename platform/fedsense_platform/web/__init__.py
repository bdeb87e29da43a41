"""The web server: the JSON API and the public views of the chain and IPFS."""
