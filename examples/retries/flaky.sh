#!/bin/sh
# Stands for a program that needs something unreliable, such as a licence server. It fails half of the time.
if [ "$(od -An -N1 -tu1 /dev/urandom)" -lt 128 ]; then
    echo "the server is busy" >&2
    exit 75
fi
echo "got through"
