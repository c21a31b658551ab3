#!/usr/bin/env bash
# Configures a user's project that takes Reel through FetchContent. usage: subproject.sh SOURCE
set -euxo pipefail
source=$1
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

cmake -S "$source/tests/install/user" -B . -DFETCHCONTENT_SOURCE_DIR_REEL="$source" -DREEL_CUDA=OFF \
  -DCMAKE_EXPORT_COMPILE_COMMANDS=ON -DCMAKE_CXX_FLAGS= -DCMAKE_BUILD_TYPE= >/dev/null
grep '"command"' compile_commands.json >commands

# The library is optimised, though the project chose no build type.
grep -F "$source/core/src/" commands >library
if grep -v -- ' -O2 ' library; then exit 1; fi
# The user's file gets none of our flags, and neither our tests nor our command are built.
grep -F /user/digits.cpp commands >user
if grep -E -- ' -(W|f|O|DNDEBUG)|ccache' user; then exit 1; fi
if grep -vF /user/digits.cpp commands | grep -F -e "$source/tests/" -e "$source/apps/"; then exit 1; fi
grep -qx 'CMAKE_BUILD_TYPE:STRING=' CMakeCache.txt
