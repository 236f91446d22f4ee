#!/bin/sh
# Installs redis-server, chromium, firefox-esr, mosquitto or wrk, unless it is there already.
# Run from the checkout.
set -eu
program=$1
packages=$1
PATH="$PATH:$PWD/.venv/bin:/usr/sbin"

has() { command -v "$1" >/dev/null 2>&1; }

case $program in
  redis-server) has valkey-server && exit; formula=redis ;;
  chromium) has chromium-browser || has google-chrome && exit; formula="--cask chromium" ;;
  firefox-esr) has firefox && exit; formula="--cask firefox" ;;
  mosquitto) packages="mosquitto mosquitto-clients"; formula=mosquitto ;;
  *) formula=$program ;;
esac
has "$program" && exit

if [ "$program" = redis-server ] && has micromamba; then
  echo "Installing redis-server from conda-forge into .redis"
  micromamba create --yes --quiet --prefix "$PWD/.redis" --channel conda-forge redis-server
  ln -sf "$PWD/.redis/bin/redis-server" "$PWD/.redis/bin/redis-cli" .venv/bin/
elif has apt-get; then
  echo "Installing $program with apt"
  sudo=sudo
  [ "$(id -u)" = 0 ] && sudo=
  $sudo apt-get update -qq
  # shellcheck disable=SC2086
  $sudo env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends $packages >/dev/null
elif has brew; then
  echo "Installing $program with Homebrew"
  # shellcheck disable=SC2086
  brew install $formula
else
  echo "Install $program with your system's package manager, then run make again." >&2
  exit 1
fi
