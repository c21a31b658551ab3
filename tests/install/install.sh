#!/usr/bin/env bash
# Installs a build, moves the install, and uses it as a user would. usage: install.sh SOURCE BUILD
set -euxo pipefail
source=$1 build=$2
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

DESTDIR='' cmake --install "$build" --prefix "$work/first" >/dev/null
mv first moved

# Nothing may lead back to the checkout, or to where the install was.
if grep -rIF -e "$source/" -e "$build/" -e "$work/first" moved; then exit 1; fi
loaded=$(ldd moved/bin/reel)
if grep libreel <<<"$loaded" | grep -vF "$work/moved/"; then exit 1; fi
moved/bin/reel train --model softmax --data sample --device cpu --steps 20 --out run

cmake -S "$source/tests/install/user" -B user -DCMAKE_PREFIX_PATH="$work/moved" >/dev/null
cmake --build user
user/digits

PKG_CONFIG_PATH=$(dirname "$(find "$work/moved" -name reel.pc)"):${PKG_CONFIG_PATH:-}
export PKG_CONFIG_PATH
read -ra flags <<<"$(pkg-config --cflags --libs reel)"
"${CXX:-c++}" -std=c++20 -Wl,--as-needed "$source/tests/install/user/digits.cpp" "${flags[@]}" -o digits
./digits
