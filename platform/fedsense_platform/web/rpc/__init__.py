"""The public's JSON-RPC endpoint. The chain's node is never exposed itself."""
