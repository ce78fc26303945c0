#!/bin/sh
# usage: mk/deb.sh BUILD VERSION
# Packs the tree that `make deb` installed under BUILD/deb into BUILD/tracewell_VERSION_ARCH.deb.
set -eu
umask 022
version=$2
project=$PWD
cd "$1/deb"
tree=debian/tracewell

strip --strip-debug "$tree"/usr/bin/*
# The programs are not stripped further, so that a profile of the tracer itself has names.
gzip -9n "$tree"/usr/share/man/man8/*
echo 'Source: tracewell' >debian/control
depends=$(dpkg-shlibdeps -O "$tree"/usr/bin/tracewell)

# libbpf-tools has the same names in /usr/sbin, which comes first in root's PATH.
for path in "$tree"/usr/bin/*; do
	tool=${path##*/}
	[ "$tool" != tracewell ] || continue
	ln -s "$tool" "$path-tracewell"
	ln -s "$tool" "$tree/usr/share/bash-completion/completions/$tool-tracewell"
	ln -s "$tool.8.gz" "$tree/usr/share/man/man8/$tool-tracewell.8.gz"
done

install -D -m644 "$project/LICENSE" "$tree/usr/share/doc/tracewell/copyright"
install -m644 -t "$tree/usr/share/doc/tracewell" "$project"/docs/*.md
mkdir "$tree/DEBIAN"
cat >"$tree/DEBIAN/control" <<END
Package: tracewell
Version: $version
Architecture: $(dpkg --print-architecture)
Maintainer: The Tracewell project
Section: admin
Priority: optional
Installed-Size: $(du -sk "$tree" | cut -f1)
Depends: ${depends#shlibs:Depends=}
Suggests: libdebuginfod1
Description: small eBPF tracing tools with whole stacks
 On-CPU and off-CPU profilers, latency histograms and TCP retransmit tracing,
 with BCC's command lines. They need neither a compiler nor frame pointers.
END
(cd "$tree" && find usr -type f -exec md5sum {} + >DEBIAN/md5sums)
dpkg-deb --root-owner-group -Zgzip --build "$tree" ..
