#!/bin/sh
# usage: mk/setup.sh SET...
# Installs what is missing of mk/packages/SET.txt with apt, or lists the packages for other systems.
set -eu

if ! command -v apt-get >/dev/null; then
	echo "setup: this system has no apt; install these, then run make without 'setup':" >&2
	cat mk/packages/other-systems.txt >&2
	exit 1
fi

# Debian 13 and Ubuntu 24.04 add t64 to some libraries' names. Ubuntu's bpftool is in linux-tools.
is_installed() {
	[ "$1" != bpftool ] || set -- "$1" linux-tools-generic
	dpkg-query -W -f '${db:Status-Status}\n' "$@" "$1t64" 2>/dev/null | grep -qx installed
}

missing=
for set; do
	while read -r package _; do
		case $package in '' | '#'*) continue ;; esac
		is_installed "$package" || missing="$missing $package"
	done <"mk/packages/$set.txt"
done
[ -n "$missing" ] || exit 0

if [ "$(id -u)" != 0 ]; then
	echo "setup: only root can install$missing; run 'sudo make setup'" >&2
	exit 1
fi

echo "setup: installing$missing"
export DEBIAN_FRONTEND=noninteractive
apt="apt-get -qq -o Acquire::Retries=3 -o DPkg::Lock::Timeout=120 -o Dpkg::Use-Pty=0"
$apt update || echo "setup: some package lists are stale; going on with them" >&2
if ! apt-cache show bpftool 2>/dev/null | grep -q '^Package:'; then
	missing=$(echo "$missing" | sed 's/ bpftool/ linux-tools-generic/')
fi

# The tests start servers of their own, so those that come with the packages must not run.
root=${DPKG_ROOT-}

list_servers() {
	for unit in "$root"/lib/systemd/system/*; do
		echo "${unit##*/}"
	done | grep -E '^(memcached|nginx|php|podman|postgresql|prometheus|redis)[^@]*$' |
		grep -E '\.(service|socket|timer)$' || true
}

policy=$root/usr/sbin/policy-rc.d
own_policy=
old_servers=$(list_servers)

disable_new_servers() {
	[ -z "$own_policy" ] || rm -f "$policy"
	for unit in $(list_servers | grep -vxF "$old_servers"); do
		[ ! -e "$root/etc/init.d/${unit%.service}" ] || update-rc.d "${unit%.service}" disable
		rm -f "$root"/etc/systemd/system/*.wants/"$unit"
		[ ! -d "$root/run/systemd/system" ] || systemctl disable --quiet --now "$unit"
	done
}

trap disable_new_servers EXIT
trap 'exit 1' HUP INT TERM
if [ ! -e "$policy" ] && [ ! -L "$policy" ]; then
	own_policy=yes
	printf '#!/bin/sh\n# Keeps services from starting during "make setup".\nexit 101\n' >"$policy"
	chmod +x "$policy"
fi
# shellcheck disable=SC2086 # a list of words
$apt install -y --no-install-recommends $missing >/dev/null
