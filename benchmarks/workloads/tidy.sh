#!/bin/sh
# What shell scripts do: many short processes. usage: tidy.sh FOLDER
set -eu
for number in 1 2 3 4 5 6 7 8 9 10; do
  file=$1/part$number.txt
  seq "$number" 200 >"$file"
  grep 1 "$file" | sed 's/1/one/' | sort | uniq | wc -l
  cp "$file" "$(dirname "$file")/$(basename "$file" .txt).old"
  rm "$file" "$1/part$number.old"
done
