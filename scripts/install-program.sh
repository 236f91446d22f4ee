#!/bin/sh
# Installs redis-server, chromium, firefox-esr, mosquitto or wrk, unless it is there already.
# Run from the checkout.
set -eu
program=$1
packages=$1
linked=
PATH="$PATH:$PWD/.venv/bin:/usr/sbin"

has() { command -v "$1" >/dev/null 2>&1; }

case $program in
  redis-server) has valkey-server && exit; formula=redis; linked="bin/redis-server bin/redis-cli" ;;
  chromium)
    has chromium-headless-shell || has chromium-browser || has google-chrome && exit
    formula="--cask chromium" ;;
  firefox-esr) has firefox && exit; formula="--cask firefox" ;;
  mosquitto) formula=mosquitto; linked="sbin/mosquitto bin/mosquitto_pub bin/mosquitto_sub" ;;
  *) formula=$program ;;
esac
has "$program" && exit

if [ -n "$linked" ] && has micromamba; then
  folder=$PWD/.${program%-server}
  echo "Installing $program from conda-forge into ${folder##*/}"
  micromamba create --yes --quiet --prefix "$folder" --channel conda-forge "$program"
  for each in $linked; do ln -sf "$folder/$each" .venv/bin/; done
elif has apt-get; then
  echo "Installing $program with apt"
  sudo=sudo
  [ "$(id -u)" = 0 ] && sudo=
  $sudo apt-get update -qq
  # Where the system has it, the headless shell is smaller and runs the tests sooner.
  if [ "$program" = chromium ] && apt-cache show chromium-headless-shell >/dev/null 2>&1; then
    packages=chromium-headless-shell
  elif [ "$program" = mosquitto ]; then
    # Installing the broker's package would start a system service, so it is only unpacked.
    packages="mosquitto-clients $(apt-cache depends mosquitto | awk '/^ *Depends: lib/ {print $2}')"
    mkdir -p .mosquitto
    (cd .mosquitto && rm -f ./*.deb && apt-get download -qq mosquitto && dpkg -x ./*.deb .)
  fi
  # shellcheck disable=SC2086
  $sudo env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends $packages >/dev/null
  [ "$program" != mosquitto ] || ln -sf "$PWD/.mosquitto/usr/sbin/mosquitto" .venv/bin/
elif has brew; then
  echo "Installing $program with Homebrew"
  # shellcheck disable=SC2086
  brew install $formula
else
  echo "Install $program with your system's package manager, then run make again." >&2
  exit 1
fi
