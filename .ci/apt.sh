#!/usr/bin/env bash
# Installing system packages. The scripts beside this file source it.

as_root() {
    if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

apt_install() {
    as_root apt-get update -qq
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "$@" >/dev/null
}

# As apt_install, but on Debian 12 from its backports. They are on the mirror that apt already uses.
apt_install_recent() {
    if ! grep -qx VERSION_CODENAME=bookworm /etc/os-release; then
        apt_install "$@"
        return
    fi
    as_root apt-get update -qq
    if [ -z "$(mirror_of bookworm-backports)" ]; then
        echo "deb $(mirror_of bookworm) bookworm-backports main" |
            as_root tee /etc/apt/sources.list.d/backports.list >/dev/null
    fi
    apt_install --target-release bookworm-backports "$@"
}

mirror_of() {
    # shellcheck disable=SC2016 # apt expands it.
    apt-get indextargets --format '$(REPO_URI)' "Release: $1" | sed -n 1p
}
