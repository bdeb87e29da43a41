# Serves fullchain.pem and key.pem from the folder in CERTIFICATES, which user 10001 must be able
# to read:
#
#   docker compose -f docker-compose.yml -f deploy/own-certificate.yml up --detach --wait

x-certificates: &certificates
  - ${CERTIFICATES:?name the folder that holds fullchain.pem and key.pem}:/certificates:ro

services:
  keys:
    command:
      - fedsense
      - serve
      - keys
      - /stores
      - --public-url=${PUBLIC_URL:?name the address that the certificate is for}
      - --cert=/certificates/fullchain.pem
      - --key=/certificates/key.pem
    volumes: *certificates
  web:
    volumes: *certificates
