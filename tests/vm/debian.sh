# shellcheck shell=bash
# Fetching Debian packages of any suite and architecture, with no privilege and no change to the
# machine's own apt state. Sourced by vmrun and foreign-root.

die() { echo "${0##*/}: $*" >&2; exit 125; }
unavailable() { echo "${0##*/}: $*" >&2; exit 123; }

cache=$(realpath -m "${VMRUN_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/vmrun}")

make_work_folder() {
	mkdir -p "$cache" || die "cannot create $cache"
	work=$(mktemp -d "$cache/run.XXXXXX") || die "cannot write to $cache"
}

private_apt() { # PROGRAM ARG...
	local d=$work/apt
	"$1" -qq -oDir::State::Lists="$d/lists" -oDir::State::status=/dev/null \
		-oDir::State::extended_states="$d/states" -oDebug::NoLocking=1 \
		-oDir::Cache="$d" -oDir::Cache::archives="$work/debs" \
		-oDir::Etc::SourceList="$d/sources.list" -oDir::Etc::SourceParts="$d/none" \
		-oAPT::Sandbox::User="$(id -un)" -oAcquire::Retries=3 -oAcquire::Languages=none \
		-oAPT::Architecture="$apt_arch" -oAPT::Architectures="$apt_arch" "${@:2}"
}

# Uses the configured Debian mirrors, with the wanted suite in place of their own.
open_suite() { # SUITE ARCH
	apt_arch=$2
	mkdir -p "$work"/{apt/{lists/partial,none},debs/partial}
	# shellcheck disable=SC2016 # apt expands these
	apt-get indextargets --format '$(REPO_URI) $(CODENAME)' 'Origin: Debian' |
		awk -v s="$1" '$2 !~ /-/ { print "deb", $1, s, "main" }
			$2 ~ /-security$/ { print "deb", $1, s "-security main" }' |
		sort -u >"$work/apt/sources.list"
	[[ -s $work/apt/sources.list ]] || unavailable "apt knows no Debian mirror; run apt-get update"
	private_apt apt-get update --error-on=any >&2 || unavailable "cannot get $1's package lists"
}

unpack_downloads() { # DIR
	local deb
	mkdir -p "$1"
	for deb in "$work"/debs/*.deb; do
		dpkg-deb --fsys-tarfile "$deb" |
			tar -x -C "$1" --keep-directory-symlink --no-same-owner --exclude=./usr/share
		rm "$deb"
	done
}

unpack() { # DIR PACKAGE...
	(cd "$work/debs" && private_apt apt-get download "${@:2}") >&2 ||
		unavailable "cannot download ${*:2}"
	unpack_downloads "$1"
}

unpack_with_dependencies() { # DIR PACKAGE...
	private_apt apt-get install -y --download-only --no-install-recommends "${@:2}" >&2 ||
		unavailable "cannot download the $apt_arch packages"
	unpack_downloads "$1"
}
