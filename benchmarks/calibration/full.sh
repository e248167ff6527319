#!/bin/sh
# The whole calibration, from the repository's root: benchmarks/calibration/full.sh cpu|gpu [FOLDER]
set -e
out=${2:-build/calibration}
part() { python3 -m benchmarks.calibration "$@" --out "$out"; }

case $1 in
cpu)
    part tune --backend c
    part run --backend c --equal 1 --changed 1
    part run --backend c --noisy --equal 8 --changed 1
    part run --backend c --noisy --equal 8 --changed 1
    part run --backend c --noisy --equal 8 --changed 1
    part run --backend c --noisy --equal 1 --changed 1 --peers
    python3 -m benchmarks.calibration.programs --out "$out/programs.jsonl" --noisy --peer changed equal changed equal
    python3 -m benchmarks.calibration.programs --out "$out/programs.jsonl" --noisy $(yes equal | head -11)
    for backend in opencl vulkan; do
        part tune --backend $backend
        part run --backend $backend --equal 0 --changed 1
        part run --backend $backend --noisy --equal 3 --changed 1
        part run --backend $backend --noisy --equal 2 --changed 1
    done
    ;;
gpu)
    for backend in cuda opencl vulkan; do
        part tune --backend $backend --repeats 2
        part run --backend $backend --equal 5 --changed 2
    done
    part run --backend cuda --equal 1 --changed 1 --peers
    part agree --backend cuda
    ;;
*)
    echo "usage: $0 cpu|gpu [FOLDER]" >&2
    exit 2
    ;;
esac
echo "For the tables: python3 -m benchmarks.calibration tables --out $out"
