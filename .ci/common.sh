# Sourced by every script here. Moves to the top of the checkout.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

top=$PWD
bin=$top/.venv/bin
work=$top/build/ci

# Print the requirements of an extra, of the package itself ("core") or of its build ("build").
requirements() {
    python3 - "$1" <<'PYTHON'
import sys, tomllib
with open("pyproject.toml", "rb") as file:
    config = tomllib.load(file)
groups = config["project"]["optional-dependencies"]
groups |= {"core": config["project"]["dependencies"], "build": config["build-system"]["requires"]}
print(*groups[sys.argv[1]], sep="\n")
PYTHON
}

# Add a group of tools to .venv without rebuilding kernfit.
need_tools() {
    [[ -x $bin/pip ]] || python3 -m venv .venv
    "$bin/pip" install --quiet --requirement <(requirements "$1") "${@:2}"
}

# Put kernfit and the tests' dependencies in .venv, unless the README's command already has.
need_kernfit() {
    [[ -x $bin/pytest ]] || { python3 -m venv .venv && "$bin/pip" install --quiet ".[test]"; }
}

# Build a wheel in $work/NAME, keeping the objects and the compile commands. Takes pip's options.
build_wheel() {
    need_tools build cmake ninja
    rm -f "$work/$1"/*.whl
    PATH=$bin:$PATH "$bin/pip" wheel --no-deps --no-build-isolation --wheel-dir "$work/$1" \
        --config-settings build-dir="$work/$1" "${@:2}" .
}

need_release_build() {
    compgen -G "$work/release/*.whl" >/dev/null || build_wheel release
}

# Set $scratch to an empty folder outside the checkout, removed on exit.
make_scratch() {
    scratch=$(mktemp -d)
    trap 'rm -rf "$scratch"' EXIT
}

# Print the path of the conda-forge environment NAME, first creating it from the packages given.
conda_env() {
    local prefix=${XDG_CACHE_HOME:-$HOME/.cache}/kernfit/$1
    [[ -d $prefix/bin ]] || micromamba create --quiet --yes --prefix "$prefix" \
        --override-channels --channel conda-forge "${@:2}" >&2
    echo "$prefix"
}

# Run the core's tests, or what the further arguments tell pytest, on a build with SANITIZERS.
# Python itself is not instrumented, so the sanitizer's RUNTIME must be loaded ahead of it, and
# libstdc++ with it, or the runtime cannot intercept C++ exceptions.
test_sanitized() {
    local sanitizers=$1 runtime=$2 name=${2%.so}
    shift 2
    (($#)) || set -- tests/test_{backend,contract,engine,far_queries,fuzz,reliability,stress,uneven_data}.py
    need_kernfit
    build_wheel "$name" \
        --config-settings cmake.define.KERNFIT_SANITIZE="$sanitizers" \
        --config-settings cmake.build-type=RelWithDebInfo \
        --config-settings cmake.define.CMAKE_CXX_FLAGS_RELWITHDEBINFO= \
        --config-settings install.strip=false
    "$bin/pip" install --quiet --no-deps --upgrade --target "$work/$name/site" "$work/$name"/*.whl
    KERNFIT_SANITIZED=1 PYTHONPATH=$work/$name/site \
        LD_PRELOAD="$(c++ -print-file-name="$runtime") $(c++ -print-file-name=libstdc++.so)" \
        "$bin/python" -m pytest --capture=sys "$@"
}
