# Lets other IPFS nodes fetch the platform's objects. See docs/running.md.
#
#   docker compose -f docker-compose.yml -f deploy/ipfs-online.yml up --detach --wait

services:
  ipfs:
    environment:
      FEDSENSE_IPFS_SWARM_PORT: "4001"
    ports: ["4001:4001"]
    networks: [stores, outside]
