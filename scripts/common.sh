# shellcheck shell=bash
# What the scripts in this folder share. Sourcing it moves to the top of the checkout.

set -euo pipefail

# A relative LOCKSTEP_BIN means the caller's folder, which is about to be left.
[[ ${LOCKSTEP_BIN-} != */* ]] || LOCKSTEP_BIN=$(realpath -m "$LOCKSTEP_BIN")
script=$(realpath "$0")
cd "$(dirname "$(realpath "${BASH_SOURCE[0]}")")/.."

# Debian's Python modules need Debian's interpreter, which may not be first on PATH.
export PYTHON=/usr/bin/python3

# step TEXT: a heading.
step() {
    if [[ -t 1 && -z ${NO_COLOR-} ]]; then
        printf '\n\033[1m%s\033[0m\n' "$*"
    else
        printf '\n== %s\n' "$*"
    fi
}

fail() {
    echo "${script##*/}: $*" >&2
    exit 1
}

# usage STATUS: prints the comment that opens the running script, and exits.
usage() {
    sed -n '2,/^$/s/^# \?//p' "$script" >&$(($1 ? 2 : 1))
    exit "$1"
}

# quietly COMMAND...: shows the command's output only if it fails.
quietly() {
    local output
    output=$("$@" 2>&1) || {
        echo "$output" >&2
        return 1
    }
}

# build PRESET [TARGET]
build() {
    quietly cmake --preset "$1"
    cmake --build --preset "$1" ${2:+--target "$2"} -- --quiet
}

# Prints the folder of the newest installed PostgreSQL server that lockstep supports, if any.
postgres_bin() {
    local version
    for version in 18 17 16 15 14; do
        if [[ -x /usr/lib/postgresql/$version/bin/initdb ]]; then
            echo "/usr/lib/postgresql/$version/bin"
            return
        fi
    done
}
