"""Speed and memory benchmarks of every interface, run by `make bench`. docs/speed.md describes the method."""
