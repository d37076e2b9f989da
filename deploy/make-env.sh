#!/bin/sh
# Writes the random secrets that docker-compose.yml needs to .env, and keeps those that are already there.
set -eu
cd "$(dirname "$0")/.."
umask 077
touch .env
for name in CELLWATCH_TOKEN METRICS_TOKEN REDIS_PASSWORD GRAFANA_PASSWORD; do
    if ! grep -q "^$name=." .env; then
        printf '\n%s=%s\n' "$name" "$(od -An -N24 -tx1 /dev/urandom | tr -d ' \n')" >> .env
    fi
done
echo "The secrets are in $PWD/.env"
