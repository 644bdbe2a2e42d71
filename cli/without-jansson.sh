#!/bin/sh
# pip installs this as the command where it could not build the real one.
cat >&2 <<'END'
tilemma: the command was not built, since Jansson was missing. The Python package works without it.
Install libjansson-dev (Debian, Ubuntu), jansson-devel (Fedora) or jansson (conda-forge), and then
install Tilemma again with pip's options --force-reinstall --no-deps --no-cache-dir.
END
exit 1
