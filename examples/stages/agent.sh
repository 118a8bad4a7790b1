#!/bin/sh
# Stands in for an agent. It forgets the duplicates until its brief says that verify found some.
set -eu
phase=$1 effort=$2
echo "thinking at $effort effort" >>status.md
sleep 1

case $phase in
plan)
  echo "Sort the file. Then drop each line that repeats the one before."
  ;;
execute)
  if grep -q "duplicates are left" input.md; then
    sort -u -o names.txt names.txt
  else
    sort -o names.txt names.txt
  fi
  echo "$(grep -c . names.txt) names are left."
  ;;
verify)
  if [ -z "$(uniq -d names.txt)" ]; then echo PASS; else echo "FAIL: duplicates are left"; fi
  ;;
esac
