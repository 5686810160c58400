#!/usr/bin/env bash
# Builds and runs the programs of app/ outside the checkout, by each way in which users get libcomm.
# Usage: routes.sh BUILD-FOLDER [install|deb|fetch]...
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
build=$(realpath "$1")
shift
jobs=${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cp -r "$root/tests/package/app" "$scratch/app"
cd "$scratch"

fail() {
  echo "routes: FAILED: $*" >&2
  exit 1
}

quietly() { "$@" &>"$scratch/log" || { cat "$scratch/log" >&2 && fail "$*"; }; }

# build_and_test FOLDER [CMAKE-ARG...]
build_and_test() {
  quietly cmake -S app -B "$1" -G Ninja "${@:2}"
  quietly cmake --build "$1" --parallel "$jobs"
  quietly ctest --test-dir "$1" --output-on-failure --no-tests=error
}

# stencil_by_pkg_config PREFIX
stencil_by_pkg_config() {
  local -x PKG_CONFIG_PATH
  PKG_CONFIG_PATH=$(dirname "$(find "$1" -name libcomm.pc)")
  local flags
  read -ra flags < <(pkg-config --cflags --libs libcomm)
  quietly g++ -std=c++20 app/stencil.cpp "${flags[@]}" -Wl,-rpath,"$(pkg-config --variable=libdir libcomm)" -o stencil
  quietly "$1/bin/comm-run" -n 3 ./stencil
}

route_install() {
  quietly cmake --install "$build" --prefix first
  mv first moved
  ! grep -rlF "$root" moved/lib*/{cmake,pkgconfig} || fail "installed files name the checkout"
  ! ldd moved/bin/* moved/lib*/libcomm/* | grep -F -e "$root" -e "not found" || fail "a library is not the moved one"
  build_and_test by-install -DCMAKE_PREFIX_PATH="$scratch/moved"
  stencil_by_pkg_config "$scratch/moved"

  # Each plug-in is loaded from the moved tree, or the job could not start.
  quietly env COMM_TRANSPORTS=ofi COMM_OFI_PROVIDER=tcp COMM_INTERFACES=lo moved/bin/comm-run -n 2 moved/bin/comm-hello
  [[ -f $(echo moved/lib*/libcomm/libcomm-pmix.so) ]] || fail "the PMIx plug-in is not installed"

  printf '%s\0' moved/include/comm/*.hpp |
    xargs -0 -n 1 -P "$jobs" g++ -std=c++20 -fsyntax-only -Wall -Wextra -Werror -I moved/include -x c++ /dev/null -include ||
    fail "a public header does not compile alone"
}

route_deb() {
  quietly cpack --config "$build/CPackConfig.cmake" -B packed
  local depends wanted
  depends=$(dpkg-deb --field packed/libcomm_*.deb Depends)
  for wanted in libcaf-dev libcaf-core libssl libsqlite3 libhwloc libfabric libpmix libpng zlib1g libstdc++; do
    [[ $depends == *"$wanted"* ]] || fail "the .deb does not depend on $wanted, only on $depends"
  done
  quietly apt-get --simulate install "$scratch"/packed/libcomm_*.deb
  dpkg-deb --extract packed/libcomm_*.deb unpacked
  quietly cmake -S app -B by-deb -G Ninja -DCMAKE_PREFIX_PATH="$scratch/unpacked/usr"
  quietly cmake --build by-deb --target stencil
  quietly ctest --test-dir by-deb --tests-regex stencil --output-on-failure --no-tests=error
  quietly unpacked/usr/bin/comm-top --once
}

# With Clang and without the optional libraries, so that the one more build of libcomm shows all three.
route_fetch() {
  mkdir repository
  tar -C "$root" --exclude=./build --exclude=./.git -c . | tar -C repository --no-same-owner -x
  git -C repository init --quiet --initial-branch=main
  git -C repository add --all
  git -C repository -c user.name=libcomm -c user.email= commit --quiet --message=snapshot
  mkdir few-packages
  cp "$(pkg-config --variable=pcfiledir hwloc)"/hwloc.pc few-packages
  sed -i /^Requires.private/d few-packages/*.pc
  PKG_CONFIG_LIBDIR=$scratch/few-packages build_and_test by-fetch -DLIBCOMM_URL="file://$scratch/repository" \
    -DCMAKE_CXX_COMPILER=clang++ -DCMAKE_BUILD_TYPE=Debug -DCMAKE_CXX_FLAGS_DEBUG= -DCOMM_WERROR=ON
  local made
  made=$(cd by-fetch/_deps/libcomm-build && find . -type f -executable \( -path './bin/*' -o -path './lib/*' -o -path './tests/*' \) | sort | xargs)
  [[ $made == "./bin/comm-info ./bin/comm-run ./bin/comm-top" ]] || fail "more or less than the tools was built: $made"
}

(($#)) || set -- install deb fetch
for route; do
  [[ $(type -t "route_$route") == function ]] || fail "there is no route $route, only install, deb and fetch"
  "route_$route"
  echo "routes: $route passed"
done
