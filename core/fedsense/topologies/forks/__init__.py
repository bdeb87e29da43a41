"""Fork and merge (FedFMC): a model for each population of a crowd, and in the end one for all."""
