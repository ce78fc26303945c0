#!/bin/sh
# usage: mk/image.sh PROGRAM VERSION ARCH ARCHIVE
# Writes an OCI layout as one archive. Its manifest.json is for a `docker load` before Docker 25.
# The same program always gives the same bytes.
set -eu
umask 022
name=localhost/tracewell:$2
case $3 in
aarch64 | arm64) arch=arm64 ;;
*) arch=amd64 ;;
esac
work=$(mktemp -d "$4.XXXXXX")
trap 'rm -rf "$work"' EXIT
blobs=$work/image/blobs/sha256
oci=application/vnd.oci.image

pack() {
	tar --format=ustar --sort=name --mtime=@0 --owner=0 --group=0 --numeric-owner -c "$@"
}

digest() {
	sha256sum "$1" | cut -d' ' -f1
}

# Stores its input, and prints the digest.
store() {
	cat >"$work/blob"
	sum=$(digest "$work/blob")
	mv "$work/blob" "$blobs/$sum"
	echo "$sum"
}

# TYPE DIGEST: the members of a descriptor.
describe() {
	echo "\"mediaType\":\"$oci.$1\",\"digest\":\"sha256:$2\",\"size\":$(wc -c <"$blobs/$2")"
}

install -D -m755 "$1" "$work/root/usr/bin/tracewell"
# strip may not know another machine's programs, which work as well without it.
strip --strip-debug "$work/root/usr/bin/tracewell" 2>/dev/null || true
mkdir -p "$blobs"
pack -f "$work/layer" -C "$work/root" usr
layer=$(gzip -n <"$work/layer" | store)
config=$(
	store <<END
{"architecture":"$arch","os":"linux",
"config":{"Env":["PATH=/usr/bin"],"Entrypoint":["/usr/bin/tracewell"],
"Labels":{"org.opencontainers.image.title":"tracewell","org.opencontainers.image.version":"$2"}},
"rootfs":{"type":"layers","diff_ids":["sha256:$(digest "$work/layer")"]}}
END
)
manifest=$(
	store <<END
{"schemaVersion":2,"mediaType":"$oci.manifest.v1+json",
"config":{$(describe config.v1+json "$config")},
"layers":[{$(describe layer.v1.tar+gzip "$layer")}]}
END
)
cat >"$work/image/index.json" <<END
{"schemaVersion":2,"mediaType":"$oci.index.v1+json",
"manifests":[{$(describe manifest.v1+json "$manifest"),
"annotations":{"org.opencontainers.image.ref.name":"$name","io.containerd.image.name":"$name"}}]}
END
echo '{"imageLayoutVersion":"1.0.0"}' >"$work/image/oci-layout"
cat >"$work/image/manifest.json" <<END
[{"Config":"blobs/sha256/$config","RepoTags":["$name"],"Layers":["blobs/sha256/$layer"]}]
END
pack -f "$4" -C "$work/image" oci-layout index.json manifest.json blobs
