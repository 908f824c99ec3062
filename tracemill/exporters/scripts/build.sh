#!/bin/bash
# Builds the images of this export: all of them, or those that the named tasks need.
#
#     build.sh [INSTANCE_ID...] [-- DOCKER_BUILD_OPTION...]
set -euo pipefail
here=$(dirname "$0")
wanted=" "
while [ $# -gt 0 ] && [ "$1" != -- ]; do
  cut -d ' ' -f 1 "$here/images.txt" | grep -xF -- "$1" >/dev/null ||
    { echo "This export has no task $1." >&2; exit 2; }
  wanted+="$1 "
  shift
done
[ $# = 0 ] || shift

built=" "
while read -r task folder image <&3; do
  [[ $wanted == " " || $wanted == *" $task "* ]] || continue
  [[ $built != *" $image "* ]] || continue
  docker build "$@" --tag "$image" "$here/$folder"
  [[ $folder == tasks/* ]] || built+="$image "
done 3<"$here/images.txt"
