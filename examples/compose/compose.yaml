# A page, its database, and a job that fills the database first. The images are the local cluster's.
#   davit stack up examples/compose/compose.yaml
#   davit stack forward guestbook
name: guestbook

x-database: &database
  image: localhost/valkey:9
  environment:
    REDISCLI_AUTH: ${DB_PASSWORD:-example}

services:
  db:
    <<: *database
    command: valkey-server --appendonly yes --requirepass ${DB_PASSWORD:-example}
    user: "999:999"
    working_dir: /var/lib/db
    volumes:
      - data:/var/lib/db
    healthcheck:
      test: valkey-cli -a ${DB_PASSWORD:-example} ping | grep PONG
      interval: 5s
    restart: unless-stopped

  migrate:
    <<: *database
    command: valkey-cli -e -h db incr migrations
    restart: on-failure
    depends_on:
      db:
        condition: service_healthy

  web:
    <<: *database
    command: sh -c 'trap exit TERM; httpd -f -v -p 80 -h /www & wait'
    ports:
      - "8080:80"
    volumes:
      - ./site:/www:ro
    healthcheck:
      test: [CMD, wget, -qO-, "http://127.0.0.1/"]
    depends_on:
      migrate:
        condition: service_completed_successfully

volumes:
  data:
