#!/bin/bash
# Imports the running kernel, and runs kcompat as root with another user's HOME.
# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/lib.sh"

attempt import kcompat import k=host --into .

mkdir home
chown 4242 home
attempt sudo env -u KCOMPAT_CACHE -u XDG_CACHE_HOME HOME="$PWD/home" kcompat show mutex -k host
ls -A home >left-in-home
