# shellcheck shell=bash disable=SC2034
# What the scripts share. Sourcing it stops the script at the first failure and sets $root.
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

if [[ -z ${PHIRISK_DATA_DIR:-} && -d $root/../shared/data ]]; then
    PHIRISK_DATA_DIR=$(cd "$root/../shared/data" && pwd)
    export PHIRISK_DATA_DIR
fi

build_packages=(build-essential ccache cmake ninja-build pkg-config libcsv-dev libjansson-dev
    liblapacke-dev libopenblas-openmp-dev libpopt-dev zlib1g-dev)
test_packages=(abigail-tools file git libcriterion-dev liblinear-tools libopenmpi-dev libsvm-tools
    locales openmpi-bin)
# Several packages provide gnuplot, and installing one removes the others.
command -v gnuplot >/dev/null || test_packages+=(gnuplot-nox)
python_packages=(jq libdlpack-dev python3-dev python3-venv)
lint_packages=(clang clang-format clang-tidy git jq libomp-dev python3-venv shellcheck)

die() {
    echo "$(basename "$0"): $*" >&2
    exit 1
}

# Installs those of the given Debian packages that are missing.
install_packages() {
    if ! command -v apt-get >/dev/null; then
        echo "This is not Debian or Ubuntu. Going on as if these were installed: $*"
        return
    fi
    local package missing=() as_root=()
    for package; do
        dpkg-query --show --showformat='${db:Status-Status}\n' "$package" 2>/dev/null |
            grep -qx installed || missing+=("$package")
    done
    ((${#missing[@]} > 0)) || return 0
    if ((EUID != 0)); then
        command -v sudo >/dev/null || die "there is no sudo. As root: apt-get install ${missing[*]}"
        as_root=(sudo)
    fi
    echo "Installing missing packages: ${missing[*]}"
    "${as_root[@]}" apt-get -qq update
    quietly "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get -qq install --no-install-recommends "${missing[@]}"
}

# Puts build/venv, with the packages of .ci/requirements.txt, first in the PATH.
enter_python_environment() {
    local venv=$root/build/venv wanted=$root/.ci/requirements.txt
    PATH=$venv/bin:$PATH
    unset PYTHONDONTWRITEBYTECODE # only the modules that are used get compiled, once
    ! cmp --silent "$wanted" "$venv/requirements.txt" || return 0
    [[ -x $venv/bin/pip ]] || python3 -m venv "$venv"
    quietly "$venv/bin/pip" install --no-compile --requirement "$wanted"
    cp "$wanted" "$venv/requirements.txt"
}

# Runs a command, and shows its output only if it fails.
quietly() {
    local output
    output=$("$@" 2>&1) || { echo "$output" >&2 && return 1; }
}

# stage TITLE COMMAND...: runs the command between a heading and the time it took.
stage() {
    local title=$1 start=$SECONDS
    shift
    printf '\n== %s\n' "$title"
    "$@"
    printf -- '-- %s: %d s\n' "$title" $((SECONDS - start))
}

# Prints this machine's GPU architectures or, with no GPU, the oldest that is supported.
local_architectures() {
    local capabilities
    capabilities=$(nvidia-smi --query-gpu=compute_cap --format=csv,noheader 2>/dev/null) ||
        capabilities=7.5
    tr -d . <<<"$capabilities" | sort -u | paste -sd';'
}

# configure PRESET [CMAKE_OPTION...]: prints only what was found or left out, and errors.
# The presets compile many files alike, and ccache makes that once. A release build made here
# is for this machine's GPUs alone, unless CUDAARCHS names others.
configure() {
    local preset=$1
    shift
    [[ $preset != release ]] || local -x CUDAARCHS=${CUDAARCHS:-$(local_architectures)}
    cmake -S "$root" --preset "$preset" --no-warn-unused-cli \
        -DCMAKE_{C,CXX,CUDA}_COMPILER_LAUNCHER="$(command -v ccache)" "$@" |
        sed -n 's/^-- phirisk: //p'
}

# build PRESET [TARGET...]: a terminal shows progress, and a log only what failed.
build() {
    local preset=$1 command
    shift
    command=(cmake --build "$root/build/$preset" --parallel "$(nproc)")
    (($# == 0)) || command+=(--target "$@")
    if [[ -t 1 ]]; then "${command[@]}"; else quietly "${command[@]}"; fi
}

# run_tests PRESET [CTEST_OPTION...]
run_tests() {
    local preset=$1
    shift
    (cd "$root" && ctest --preset "$preset" --parallel "$(nproc)" "$@")
}
