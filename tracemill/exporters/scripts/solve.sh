#!/bin/bash
git -C /testbed apply --whitespace=nowarn <"$(dirname "$0")/fix.patch"
