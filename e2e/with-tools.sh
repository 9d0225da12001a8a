#!/usr/bin/env bash
# Runs a command with pinned tools on its PATH, and installs them on first use. They come from conda-forge.
# The two that it lacks come from Debian's archive on Debian, and elsewhere from their makers' release pages.
#
#   e2e/with-tools.sh stack COMMAND...   etcd, Kubernetes and RabbitMQ
#   e2e/with-tools.sh test COMMAND...    those, and what the tests and the example consumers need
#   e2e/with-tools.sh lint COMMAND...    those, and promtool
#
# STACK_DIR is where they go. RABBITMQ_VERSION (such as 4.1.3, or 4.3) and KUBERNETES_VERSION choose other versions.
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
tools=$(realpath -m "${STACK_DIR:-$root/.stack}")
rabbitmq=${RABBITMQ_VERSION:-4.2.5}
kubernetes=${KUBERNETES_VERSION:-1.34.3}
micromamba=2.3.2-0
promtool=2.42.0
# Debian's testing suite moves, so there it is whichever 4.3 the suite has.
rabbitmq_4_3=4.3.6

die() {
    echo "with-tools: $*" >&2
    exit 1
}

# download URL WHAT
download() {
    curl --fail --silent --show-error --location --output "$tools/download" "$1" ||
        die "could not download $1; install $2, and run this again"
}

installer() {
    local name arch
    for name in micromamba mamba conda "$tools/micromamba"; do
        type -P "$name" && return
    done
    arch=$(uname -m | sed 's/x86_64/64/')
    download "https://github.com/mamba-org/micromamba-releases/releases/download/$micromamba/micromamba-linux-$arch" \
        "micromamba, mamba or conda"
    install "$tools/download" "$tools/micromamba"
    echo "$tools/micromamba"
}

# provide NAME PACKAGE...
# Other pins get another folder, as this one may be in use. An install with no stamp was interrupted.
provide() {
    local prefix conda
    prefix=$tools/$1-$(cksum <<<"$*" | cut -d ' ' -f 1)
    shift
    if [[ ! -f $prefix/.installed ]]; then
        echo "Installing $* into $prefix" >&2
        conda=$(installer)
        rm -rf "$prefix"
        "$conda" create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge "$@" >&2 ||
            die "could not install $*"
        touch "$prefix/.installed"
    fi
    PATH=$prefix/bin:$PATH
}

# The mirror in this machine's own apt sources. It fails anywhere but on Debian.
debian_mirror() {
    # shellcheck disable=SC2016
    apt-get indextargets --no-release-info --format '$(REPO_URI)' 2>/dev/null | sort -u | grep '/debian/$' | head -n 1
}

# unpack_debian MIRROR SUITE PACKAGE
# Into $tools/unpacked. apt gets a state of its own, so this needs no root and installs nothing on the system.
unpack_debian() (
    state=$(mktemp -d)
    trap 'rm -rf "$state"' EXIT
    cd "$state"
    mkdir -p lists/partial empty
    touch status
    echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $1 $2 main" >sources.list
    cat >apt.conf <<END
Dir::Cache "$state";
Dir::Etc::SourceList "$state/sources.list";
Dir::Etc::SourceParts "$state/empty";
Dir::State::Lists "$state/lists";
Dir::State::status "$state/status";
Acquire::Languages "none";
APT::Sandbox::User "$(id -un)";
#clear APT::Update::Post-Invoke;
#clear APT::Update::Post-Invoke-Success;
END
    { apt-get -qq -c apt.conf update && apt-get -qq -c apt.conf download "$3"; } >&2 ||
        die "could not download $3 from Debian $2"
    rm -rf "$tools/unpacked"
    dpkg-deb --extract ./*.deb "$tools/unpacked"
)

# unpack_release URL WHAT
# Into $tools/unpacked, without the archive's top folder.
unpack_release() {
    download "$1" "$2"
    rm -rf "$tools/unpacked"
    mkdir "$tools/unpacked"
    tar --extract --file "$tools/download" --directory "$tools/unpacked" --strip-components 1
}

provide_promtool() {
    PATH=$PATH:$tools/promtool
    type -P promtool >/dev/null && return
    local mirror arch
    mkdir -p "$tools/promtool"
    if mirror=$(debian_mirror); then
        unpack_debian "$mirror" bookworm prometheus
        mv "$tools/unpacked/usr/bin/promtool" "$tools/promtool"
    else
        arch=$(uname -m | sed 's/x86_64/amd64/; s/aarch64/arm64/')
        unpack_release "https://github.com/prometheus/prometheus/releases/download/v$promtool/prometheus-$promtool.linux-$arch.tar.gz" promtool
        mv "$tools/unpacked/promtool" "$tools/promtool"
    fi
}

provide_rabbitmq_4_3() {
    local mirror home=$tools/rabbitmq-4.3
    # Debian compiles it with a newer Erlang than its makers do.
    if mirror=$(debian_mirror); then provide erlang erlang=29.0.1; else provide erlang erlang=27.3.4; fi
    PATH=$home/sbin:$PATH
    [[ ! -d $home ]] || return 0
    echo "Installing RabbitMQ 4.3 into $home" >&2
    if [[ $mirror ]]; then
        unpack_debian "$mirror" forky 'rabbitmq-server=4.3.*'
        mv "$tools"/unpacked/usr/lib/rabbitmq/lib/rabbitmq_server-* "$home"
    else
        unpack_release "https://github.com/rabbitmq/rabbitmq-server/releases/download/v$rabbitmq_4_3/rabbitmq-server-generic-unix-$rabbitmq_4_3.tar.xz" "RabbitMQ 4.3"
        mv "$tools/unpacked" "$home"
    fi
}

# provide_rabbitmq ERLANG
provide_rabbitmq() {
    provide "rabbitmq-$rabbitmq" "rabbitmq-server=$rabbitmq" "erlang==$1"
}

provide_node_modules() {
    local examples=$root/docs/examples/node
    cmp --silent "$examples/package-lock.json" "$examples/node_modules/.pinned" && return
    npm ci --prefix "$examples" --no-audit --no-fund >&2
    cp "$examples/package-lock.json" "$examples/node_modules/.pinned"
}

[[ $# -ge 2 && $1 =~ ^(stack|test|lint)$ ]] || die "usage: with-tools.sh stack|test|lint COMMAND..."
mkdir -p "$tools"
{
    flock 9
    case $rabbitmq in
    3.*) provide_rabbitmq 26.2.5 ;;
    4.[01].*) provide_rabbitmq 27.3 ;;
    4.3) provide_rabbitmq_4_3 ;;
    *) provide_rabbitmq 27.3.4 ;;
    esac
    provide "kubernetes-$kubernetes" "kubernetes-server=$kubernetes" "kubernetes-client=$kubernetes" etcd=3.4.16
    if [[ $1 != stack ]]; then
        provide checks actionlint=1.7.12 kubernetes-helm=4.2.0 shellcheck=0.11.0 \
            lua=5.1.5 lua-language-server=3.17.1 nodejs=22.22.3 python=3.12.15 pika=1.3.1 mypy=1.19.1 ruff=0.15.9
        provide_node_modules
    fi
    [[ $1 != lint ]] || provide_promtool
} 9>"$tools/lock"

exec "${@:2}"
